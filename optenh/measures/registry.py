"""Lookup of built-in and plug-in measures by name."""

from collections.abc import Iterable
from dataclasses import replace
from importlib.metadata import entry_points

from optenh.config.base import normalize_name
from optenh.errors import InputError, format_unknown_name
from optenh.measures.base import WIDE_BAND_RATE_HZ, Measure
from optenh.measures.builtin import (
    csii,
    distill_mos,
    dnsmos,
    fwsegsnr,
    haspi,
    hasqi,
    lpc,
    mbstoi,
    ncm,
    pesq,
    si_sdr,
    sii,
    srmr,
    sti,
    stoi,
    visqol,
    wer,
)

MEASURES = {
    measure.name: measure
    for measure in (
        srmr.SRMR,
        srmr.SRMR_NORM,
        srmr.SRMR_NORM_30,
        pesq.PESQ,
        pesq.PESQ_NB,
        stoi.STOI,
        stoi.ESTOI,
        ncm.NCM,
        csii.CSII,
        csii.CSII_HIGH,
        csii.CSII_MID,
        csii.CSII_LOW,
        lpc.LLR,
        lpc.ITAKURA_SAITO,
        lpc.CEPSTRAL_DISTANCE,
        fwsegsnr.FWSEGSNR,
        si_sdr.SI_SDR,
        haspi.HASPI,
        hasqi.HASQI,
        mbstoi.MBSTOI,
        sii.SII,
        sii.ESII,
        sti.STI,
        distill_mos.DISTILL_MOS,
        dnsmos.DNSMOS,
        visqol.VISQOL,
        wer.WER,
    )
}
ENTRY_POINT_GROUP = "optenh.measures"  # Each entry point is a `Measure` of another package.


def get_measure(name: str, extra_suggestions: Iterable[str] = ()) -> Measure:
    """Return a built-in or plug-in measure.

    Args:
        name: The measure's name. Letter case and punctuation are ignored.
        extra_suggestions: Further names that the error message may suggest.

    Raises:
        InputError: No measure has this name.
    """
    if builtin_name := match_measure_name(name, MEASURES):
        return MEASURES[builtin_name]
    plugins = entry_points(group=ENTRY_POINT_GROUP)
    if plugin_name := match_measure_name(name, plugins.names):
        return replace(plugins[plugin_name].load(), name=plugin_name)
    suggestions = [*list_measure_names(), *extra_suggestions]
    raise InputError(format_unknown_name("measure", name, suggestions))


def list_measure_names() -> list[str]:
    """Return the names of the built-in measures, followed by those of the plug-ins."""
    plugin_names = entry_points(group=ENTRY_POINT_GROUP).names - set(MEASURES)
    return [*MEASURES, *sorted(plugin_names)]


def match_measure_name(name: str, candidates: Iterable[str]) -> str | None:
    """Return the first of `candidates` that equals `name` apart from case and punctuation."""
    normalized_name = normalize_name(str(name))
    for candidate in candidates:
        if normalize_name(str(candidate)) == normalized_name:
            return candidate
    return None


def select_measure_name_for_rate(name: str, fs: int) -> str:
    """Return `name`, or its narrow-band replacement if it has one and `fs` is below 16 kHz."""
    narrow_band_name = get_measure(name).narrow_band
    return narrow_band_name if narrow_band_name and fs < WIDE_BAND_RATE_HZ else name
