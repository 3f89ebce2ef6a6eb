"""The public view of a finished study's directory."""

import json
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from optenh.audio import Signal, as_rate, as_signal
from optenh.enhancers import Value
from optenh.enhancers.streaming import Stream
from optenh.errors import InputError, format_unknown_name
from optenh.results.adaptation import ParameterChoice, ParameterSelector, StreamAdapter
from optenh.search.trial import TrialRecord
from optenh.study.config import StudyConfig, load_study_config
from optenh.study.directory import JOURNAL_FILE, RESULT_FILE, STUDY_FILE, require_result_file
from optenh.study.export import build_trial_table
from optenh.study.journal import read_journal
from optenh.study.preset import Preset
from optenh.study.resume import complete_trial_params
from optenh.study.summary import StudySummary

if TYPE_CHECKING:
    import optuna
    import pandas


class Result:
    """The verdict, parameters and trials of a finished study.

    Args:
        path: The study directory.

    Attributes:
        folder: The absolute path of the study directory.
        study: The study's configuration.
        name: The study's name.
        verdict: `tuned`, `defaults`, or `unprocessed` if no processing is better than either.
        reason: The evidence for the verdict, as a sentence.
        enhancer: The name of the enhancer; the best one if the study compared several.
        params: The exported parameter values: the best trial's if it is better than the defaults,
            or else the defaults. With the verdict `unprocessed`, applying them logs a warning.
        warnings: What limits the validity of the result, as sentences.
        summary: The content of `result.json`, as a dict.
        study_summary: Internal: The same content as a typed model.
    """

    def __init__(self, path: Path) -> None:
        self.folder = path.resolve()
        summary_path = require_result_file(path, RESULT_FILE)
        self.study: StudyConfig = load_study_config(path / STUDY_FILE)
        try:
            self.summary: dict[str, Any] = json.loads(summary_path.read_bytes())
            self.study_summary = StudySummary.model_validate(self.summary)
        except ValueError:
            raise InputError(
                f"{summary_path} is damaged; run the study again to rewrite it"
            ) from None
        self.name: str = self.study_summary.name
        self.verdict: str = self.study_summary.verdict.value
        self.reason: str = self.study_summary.reason
        self.enhancer: str = self.study_summary.enhancer
        # A study of format 1 lacks later parameters. Its configuration has them, turned off.
        defaults = self.study.get_search_space(self.enhancer).default_params
        self.params: dict[str, Value] = defaults | self.study_summary.params
        self.study_summary = self.study_summary.model_copy(update={"params": self.params})
        self.warnings: list[str] = self.study_summary.warnings
        # While the study is being extended, its journal has more trials than `result.json` covers.
        trials = read_journal(path / JOURNAL_FILE)
        self._trial_records = complete_trial_params(
            self.study, (trial for trial in trials if trial.number < self.study_summary.trials)
        )

    def __repr__(self) -> str:
        return f"<Result {self.name}: {self.verdict}. {self.reason}>"

    @cached_property
    def trials(self) -> pandas.DataFrame:
        """One row for each trial, as in `trials.csv`."""
        import pandas

        table = build_trial_table(self.study, self._trial_records)
        return pandas.DataFrame(table.rows, columns=table.columns)

    @cached_property
    def held_out(self) -> pandas.DataFrame:
        """One row for each measure: its means on the test scenes, and the gain and its interval."""
        import pandas

        rows = {name: row.get_statistics() for name, row in self.study_summary.held_out.items()}
        return pandas.DataFrame.from_dict(rows, orient="index", dtype=float).rename_axis("measure")

    @property
    def best_trial(self) -> TrialRecord:
        """The selected enhancer's best trial on the tuning scenes, regardless of the verdict."""
        return self.get_trial_records()[self.study_summary.enhancers[self.enhancer].best_trial]

    @property
    def exported_trial(self) -> TrialRecord:
        """The trial whose parameters are `params`."""
        return self.get_trial_records()[self.study_summary.exported_trial]

    @cached_property
    def preset(self) -> Preset:
        """Internal: The content of `best.yaml`."""
        return Preset.from_study(self.study, self.study_summary)

    @cached_property
    def parameter_selector(self) -> ParameterSelector:
        """Internal: Selects the trial to apply for `adapt` and for an adaptive stream."""
        return ParameterSelector.from_summary(
            self.study, self.study_summary, self.get_trial_records()
        )

    def get_trial_records(self, enhancer: str | None = None) -> list[TrialRecord]:
        """Return the trials of one enhancer's search; by default the selected enhancer's.

        Args:
            enhancer: The name of one of the study's enhancers.
        """
        name = enhancer or self.enhancer
        if name not in self.study.enhancers:
            raise InputError(
                format_unknown_name("enhancer of this study", name, self.study.enhancers)
            )
        return [t for t in self._trial_records if t.enhancer == name and not t.condition]

    def enhance(
        self,
        signal: ArrayLike,
        fs: int,
        mics: ArrayLike | None = None,
        condition: str | None = None,
        *,
        look: Mapping[str, float] | None = None,
        **listener: Any,
    ) -> Signal:
        """Enhance a signal with the exported parameters.

        Args:
            signal: Shape (samples,) or (samples, channels). The study's channel map selects the
                microphones from a capture.
            fs: Sample rate in Hz.
            mics: Microphone positions in metres, shape (channels, 3); by default the study's.
            condition: Use this condition's parameters, if the study exported them per condition.
            look: The talker's `azimuth` and the `width` of its sector; by default the study's.
            **listener: `audiogram=` and levels such as `full_scale=` for a compressor; by default
                the study's.

        Returns:
            The enhanced signal, shape (samples,), or (samples, 2) for a binaural study.
        """
        preset = self.preset.with_condition(condition).with_look(look).with_listener(**listener)
        return preset.enhance(signal, fs, mics)

    def adapt(
        self,
        signal: ArrayLike,
        fs: int,
        mics: ArrayLike | None = None,
        measure: Any = None,
        *,
        look: Mapping[str, float] | None = None,
        **listener: Any,
    ) -> tuple[Signal, ParameterChoice]:
        """Enhance a signal with the eligible trial that is predicted to be best for it.

        Args:
            signal: Shape (samples,) or (samples, channels).
            fs: Sample rate in Hz.
            mics: Microphone positions in metres, shape (channels, 3); by default the study's.
            measure: A measure that needs no reference, by which the trial is selected. By default,
                it is selected by the signal's estimated T60 and SNR.
            look: The talker's direction, as for `enhance`.
            **listener: The audiogram and levels for a compressor, as for `enhance`.

        Returns:
            The enhanced signal, and the selected trial with the reason for selecting it.
        """
        samples = as_signal(signal)
        preset = self.preset.with_look(look).with_listener(**listener)
        preset = preset.with_mics(mics, samples.shape[1])
        channels = preset.find_mic_channels(samples.shape[1]) or slice(None)
        choice = self.parameter_selector.select_for_recording(
            lambda start, end: samples[start:end, channels],
            sample_count=len(samples),
            fs=as_rate(fs),
            preset=preset,
            measure=measure,
        )
        return preset.with_params(choice.params).enhance(samples, fs), choice

    def stream(
        self,
        fs: int | None = None,
        adapt: bool = False,
        changes: list[tuple[float, ParameterChoice]] | None = None,
        *,
        look: Mapping[str, float] | None = None,
        **listener: Any,
    ) -> Stream:
        """Return a `Stream` with the exported parameters, except those that need look-ahead.

        Args:
            fs: Sample rate in Hz; by default the study's.
            adapt: Select a trial once a second, from blind T60 and SNR estimates.
            changes: With `adapt`, each change of trial is appended to it as (seconds, choice).
            look: The talker's direction, as for `enhance`.
            **listener: The audiogram and levels for a compressor, as for `enhance`.
        """
        fs = fs or self.study.scenes.sample_rate
        preset = self.preset.with_look(look).with_listener(**listener)
        if not adapt:
            return preset.create_stream(fs)
        adapter = StreamAdapter(self.parameter_selector, changes)
        return preset.create_stream(fs, adapter.select_params)

    def optuna_study(self, enhancer: str | None = None) -> optuna.Study:
        """Return one enhancer's search for `optuna.visualization`; by default the selected one.

        Args:
            enhancer: The name of one of the study's enhancers.
        """
        from optenh.search.optuna_study import export_optuna_study

        trials = self.get_trial_records(enhancer)
        space = self.study.get_search_space(enhancer or self.enhancer)
        return export_optuna_study(self.study.name, space, self.study.problem, trials)
