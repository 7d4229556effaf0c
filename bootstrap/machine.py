"""What this computer is: whether the locked wheels exist for it, and which PyTorch suits it."""

import platform
import re
import struct
import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

PYTHONS = ((3, 11), (3, 12), (3, 13), (3, 14))
OLDEST_MACOS = (14, 0)
OLDEST_GLIBC = (2, 28)
NVIDIA_DRIVER_FILES = (
    Path("/proc/driver/nvidia/version"),
    Path("/dev/nvidiactl"),
    Path("/usr/lib/wsl/lib/libcuda.so.1"),
    Path("C:/Windows/System32/nvcuda.dll"),
)
# CUDA 13 has no kernels for cards before Turing, and CUDA 12.6 none from Blackwell on.
_TURING, _BLACKWELL = (7, 5), (10, 0)
_DRIVER_FOR_CUDA_13 = (580,)

Version = tuple[int, ...]


@dataclass(frozen=True)
class Machine:
    """The system and processor as this Python sees them, which under emulation are not the real.

    `release` is that of macOS, or of glibc on Linux.
    """

    system: str
    processor: str
    release: Version = ()
    python: Version = PYTHONS[0]
    usual_python: bool = True
    has_driver: bool = False

    @classmethod
    def here(cls) -> "Machine":
        """Look, without starting a process."""
        system, processor, release = sys.platform, platform.machine(), ""
        if system == "win32":
            processor = sysconfig.get_platform().removeprefix("win-")
        elif system == "darwin":
            release = platform.mac_ver()[0]
        elif (library := platform.libc_ver())[0] == "glibc":
            release = library[1]
        usual = sys.implementation.name == "cpython" and struct.calcsize("P") == 8
        usual = usual and not sysconfig.get_config_var("Py_GIL_DISABLED")
        driver = any(path.is_absolute() and path.exists() for path in NVIDIA_DRIVER_FILES)
        return cls(system, processor, _numbers(release), sys.version_info[:2], usual, driver)

    @property
    def obstacle(self) -> str | None:
        """Why SlideScout's libraries cannot be installed here, and what can be done."""
        oldest, newest = dotted(PYTHONS[0]), dotted(PYTHONS[-1])
        if cause := self._system_obstacle():
            return f"SlideScout's libraries are not published for {cause}"
        if self.python not in PYTHONS:
            return (
                f"SlideScout's libraries are published for Python {oldest} to {newest}, and this "
                f"is {dotted(self.python)}. Get {newest} from python.org and run this file with it."
            )
        if not self.usual_python:
            return (
                "SlideScout's libraries are not published for 32-bit or free-threaded Pythons, or "
                "for PyPy. Get the usual 64-bit one from python.org and run this file with it."
            )
        return None

    def _system_obstacle(self) -> str | None:
        elsewhere = "Run it on another computer, and open its dashboard from this one."
        match self.system, self.processor:
            case "darwin", "x86_64":
                return f"Intel Macs. {elsewhere} On an Apple silicon Mac, use an arm64 Python."
            case "darwin", "arm64" if self.release < OLDEST_MACOS:
                return f"macOS {dotted(self.release)}. Update to macOS {OLDEST_MACOS[0]} or newer."
            case "win32", "arm64":
                return "Windows on ARM. Use WSL, or a Python for x64, which Windows emulates."
            case "linux", "x86_64" | "aarch64" if self.release < OLDEST_GLIBC:
                found = f"glibc {dotted(self.release)}" if self.release else "musl, as in Alpine"
                needed = dotted(OLDEST_GLIBC)
                return f"{found}. Use a Linux or a container with glibc {needed} or newer."
            case (
                ("linux", "x86_64" | "aarch64") | ("darwin", "arm64") | ("win32", "amd64" | "win32")
            ):
                return None
        return f"{self.system} on {self.processor}. {elsewhere}"


def cuda_build() -> str:
    """Name the CUDA build of PyTorch for the cards and driver; the newer, if none is in sight."""
    query = ["nvidia-smi", "--query-gpu=compute_cap,driver_version", "--format=csv,noheader"]
    try:
        listing = subprocess.run(query, capture_output=True, text=True, timeout=30).stdout
    except (OSError, subprocess.TimeoutExpired):
        listing = ""
    for capability, driver in re.findall(r"^([\d.]+), ([\d.]+)", listing, re.MULTILINE):
        old_driver = _numbers(driver) < _DRIVER_FOR_CUDA_13
        if _numbers(capability) < (_BLACKWELL if old_driver else _TURING):
            return "cu126"
    return "cu130"


def dotted(version: Version) -> str:
    """Write a version as people do."""
    return ".".join(map(str, version))


def _numbers(version: str) -> Version:
    return tuple(map(int, re.findall(r"\d+", version)))
