"""Checks `gpulogd explain` on a month of 100 GPUs with planted problems, beside `report`."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from compare import in_turns, peak_mib, run, show


def mistakes(jobs_json: str, review_json: str) -> tuple[int, int]:
    """How many planted problems were missed, and how many findings were not true."""
    found: dict[str, list[list[object]]] = {}
    for finding in json.loads(review_json)["findings"]:
        place = [finding["kind"], finding["host"], finding["gpu_index"]]
        found.setdefault(finding["job"], []).append(place)
    # Apart from the jobs there are only intruders and hosts, which waste no one's hours.
    others = (f for f in json.loads(review_json)["findings"] if f["job"] is None)
    missed, false = 0, sum(finding["at_stake_gpu_hours"] > 0 for finding in others)
    for job in json.loads(jobs_json):
        findings = found.get(job["job"], [])
        true_kinds = job["allowed"] + (job["planted"] or [])[:1]
        missed += job["planted"] is not None and job["planted"] not in findings
        false += sum(finding[0] not in true_kinds for finding in findings)
    return missed, false


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to the generator.")
    for name in ["--gpulogd", "--planted", "--scratch"]:
        parser.add_argument(name, type=Path, required=True)
    parser.add_argument("--rounds", type=int, default=5)
    args, generator_flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory(dir=args.scratch) as logs:
        jobs_json = run([args.planted, logs, *generator_flags])[1]
        jobs = json.loads(jobs_json)
        report = [args.gpulogd, "report", logs]
        review = [args.gpulogd, "explain", logs]
        one_job = [*review, "--job", jobs[len(jobs) // 2]["job"]]
        missed, false = mistakes(jobs_json, run([*review, "--format=json"])[1])
        report_s, job_s, review_s = in_turns(
            args.rounds, lambda: run(report)[0], lambda: run(one_job)[0], lambda: run(review)[0]
        )
        planted = sum(job["planted"] is not None for job in jobs)
        mib = sum(file.stat().st_size for file in Path(logs).iterdir()) / 2**20
        print(f"{len(jobs):,} jobs, {planted:,} with a problem, in {mib:,.0f} MiB. Warm cache.\n")
        print("| Work | explain | Beside | Ratio |\n|---|---|---|---|")
        beside = f"report: {report_s:.2f} s"
        show("One job", f"{job_s:.2f} s", beside, job_s / report_s)
        show("The review", f"{review_s:.2f} s", beside, review_s / report_s)
        beside = f"report: {peak_mib(report):.0f} MiB"
        show("Memory for the review", f"{peak_mib(review):.0f} MiB", beside)
    print(f"\n{missed} planted problems were missed, and {false} findings were false.")
    sys.exit(missed + false > 0)


if __name__ == "__main__":
    main()
