"""The CPU time of whole studies, over all processes, beside plain_optuna_script.py.

    studies.py [SCRIPT_TRIAL_COUNT]

Each study has 200 trials of MVDR+SE on 12 tuning scenes, and 24 test scenes. The script takes half
an hour for them. Its trials all cost the same, so it can run fewer and be scaled to 200.
With a count of 0, only optenh is timed. The kernels are compiled beforehand: see first_run.py.
The check by Distill-MOS, an optional extra that the script has no counterpart of, is off.
"""

from common import get_reference_data_directory, measure_python_cpu_time

# isort: split
import json
import sys
import tempfile
from pathlib import Path

TRIAL_COUNT = 200
SCRIPT_PATH = Path(__file__).with_name("plain_optuna_script.py")
STUDY_KEYS = {
    "SRMRnorm, no guards": "objective: srmr_norm\nguards: none",
    "SRMRnorm, default guards": "objective: srmr_norm",
    "PESQ, default guard": "objective: pesq",
}


def write_study(directory: str, keys: str, *, trial_count: int, scenes: str) -> Path:
    path = Path(directory, "study.yaml")
    path.write_text(
        f"enhancer: mvdr+se\n{keys}\ntrials: {trial_count}\nscenes: {scenes}\n"
        "independent_check: false"
    )
    return path


def measure_optenh_cpu_time(study_path: Path) -> float:
    output_option = f"--out={study_path.parent}/runs"
    return measure_python_cpu_time("-m", "optenh", "run", study_path, output_option)[0]


def measure_script_cpu_time(study_path: Path, trial_count: int) -> float:
    """Run `trial_count` trials, and return the CPU time that `TRIAL_COUNT` would take."""
    cpu_s, stdout = measure_python_cpu_time(
        SCRIPT_PATH, study_path, study_path.parent, f"trials={trial_count}"
    )
    return cpu_s + json.loads(stdout)["search_s"] * (TRIAL_COUNT / trial_count - 1)


def main() -> None:
    get_reference_data_directory()
    script_trial_count = int(sys.argv[1]) if len(sys.argv) > 1 else TRIAL_COUNT
    with tempfile.TemporaryDirectory() as directory:  # Fills the kernel cache.
        measure_optenh_cpu_time(
            write_study(
                directory, "objective: srmr_norm", trial_count=20, scenes="{tune: 4, test: 4}"
            )
        )
    for label, keys in STUDY_KEYS.items():
        with tempfile.TemporaryDirectory() as directory:
            study_path = write_study(
                directory, keys, trial_count=TRIAL_COUNT, scenes="{tune: 12, test: 24}"
            )
            optenh_s = measure_optenh_cpu_time(study_path)
            row = f"{label:26} optenh {optenh_s:5.1f} s"
            if script_trial_count:
                script_s = measure_script_cpu_time(study_path, script_trial_count)
                row += f"   script {script_s:4.0f} s   {script_s / optenh_s:4.1f}x"
        print(row, flush=True)


if __name__ == "__main__":
    main()
