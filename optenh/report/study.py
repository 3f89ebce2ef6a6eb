"""`report.html`: a study's verdict and its evidence."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from optenh import plots
from optenh.analysis.scenes import get_system_labels, load_example_scenes, load_worst_scenes
from optenh.analysis.sensitivity import CURVES_FILE, load_sensitivity
from optenh.analysis.text import describe_columns, format_summary_table, format_value
from optenh.measures.registry import MEASURES
from optenh.report.html import write_page
from optenh.report.listening import load_listening_section
from optenh.report.player import create_clips
from optenh.results.result import Result
from optenh.search.trial import TrialRecord, TrialState
from optenh.stats.intervals import CONFIDENCE
from optenh.study.directory import REPORT_FILE
from optenh.study.examples import get_exported_system


@dataclass(frozen=True, kw_only=True)
class SearchSection:
    """What the report shows of one enhancer's search."""

    enhancer: str
    state_counts: Mapping[str, int]
    first_failed_trial: TrialRecord | None
    best_trial: TrialRecord
    front: Sequence[TrialRecord]


def write_report(result: Result) -> None:
    """Write `report.html` into the study's directory, with all plots and audio embedded."""
    study = result.study
    summary = result.study_summary
    check = summary.independent_check
    system_labels = get_system_labels(result)
    write_page(
        result.folder / REPORT_FILE,
        "study.html",
        result=result,
        study=study,
        summary=summary,
        measures={name: study.measures[name] for name in summary.held_out},
        check_measure=MEASURES[check.measure] if check else None,
        problem=study.problem,
        parameters=study.enhancers[result.enhancer].parameters,
        space=study.get_search_space(result.enhancer),
        best_trial=result.best_trial,
        system_labels=system_labels,
        exported_label=system_labels[get_exported_system(summary)],
        searches=[_create_search_section(result, name) for name in study.enhancers],
        listening=load_listening_section(result),
        examples=[scene for scene in load_example_scenes(result) if scene.signals],
        worst_scenes=load_worst_scenes(result),
        sensitivity=load_sensitivity(result),
        has_curves_file=(result.folder / CURVES_FILE).exists(),
        talker_count=len({scene["talker"] for scene in summary.scenes} - {""}),
        default_confidence=CONFIDENCE,
        mic_count=0 if study.scenes.mics is None else len(study.scenes.mics),
        plots=plots,
        create_clips=create_clips,
        describe_columns=describe_columns,
        format_summary_table=format_summary_table,
        format_value=format_value,
    )


def _create_search_section(result: Result, enhancer: str) -> SearchSection:
    trials = result.get_trial_records(enhancer)
    problem = result.study.problem
    front = problem.compute_pareto_front(trials)
    failed_trials = [trial for trial in trials if trial.state == TrialState.FAILED]
    return SearchSection(
        enhancer=enhancer,
        state_counts=Counter(trial.state.value for trial in trials),
        first_failed_trial=failed_trials[0] if failed_trials else None,
        best_trial=trials[result.study_summary.enhancers[enhancer].best_trial],
        front=sorted(front, key=lambda trial: trial.means[problem.objectives[0].name]),
    )
