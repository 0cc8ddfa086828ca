"""nvitop's collector, taking one snapshot for each line that it logs."""

import csv
import sys
import time

from nvitop import Device, ResourceMetricCollector


def main(directory: str, period: float) -> None:
    devices = Device.all()
    # Its own timer is set aside, so that it samples exactly as often as the others.
    collector = ResourceMetricCollector(devices, root_pids={1}, interval=86_400)
    collector.activate("gpus")
    with open(f"{directory}/gpus.csv", "w") as file:
        rows = csv.writer(file)
        while True:
            collector.take_snapshots()
            rows.writerow(collector.collect().values())
            file.flush()
            time.sleep(period - time.time() % period)


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]))
