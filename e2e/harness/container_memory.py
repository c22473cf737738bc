"""A container's memory as its cgroup counts it, which is what an OOM kill goes by."""

from contextlib import suppress
from threading import Event, Thread

from harness import processes
from harness.kubectl import Object

SAMPLE_SECONDS = 0.01
# The use now and the most ever, in cgroup v2 and in v1.
FILES = [
    ("memory.current", "memory.peak"),
    ("memory/memory.usage_in_bytes", "memory/memory.max_usage_in_bytes"),
]


class Peak(Thread):
    """The most during a block. It samples, since the kernel's own mark cannot always be reset."""

    def __init__(self, pod: Object) -> None:
        super().__init__()
        cgroup = processes.on_host(pod) / "root/sys/fs/cgroup"
        self._now, self._ever = next(
            (cgroup / now, cgroup / ever) for now, ever in FILES if (cgroup / now).exists()
        )
        self._ended = Event()
        self.mib = 0.0

    def __enter__(self) -> "Peak":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self.join()

    def run(self) -> None:
        # The files go with the process.
        with suppress(OSError):
            before = int(self._ever.read_text())
            while not self._ended.wait(SAMPLE_SECONDS):
                now, ever = int(self._now.read_text()), int(self._ever.read_text())
                self.mib = max(self.mib, (ever if ever > before else now) / 2**20)

    def has_survived(self) -> bool:
        return self._now.exists()
