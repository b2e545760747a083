"""Fails if the portable wheel lacks a back end, is too large, or needs more than any Linux has.

A build leaves a back end out if it misses a header, and auditwheel copies a stray library into the
wheel. Neither of them fails.
"""

import io
import sys
import zipfile
from pathlib import Path

from elftools.elf.elffile import ELFFile

BACK_ENDS = ("cann", "cuda", "opencl", "openvino", "vulkan")
LIBRARIES = ("ld-linux", "libc.", "libdl.", "libgcc_s.", "libm.", "libpthread.", "libofframp.")
MAX_BYTES = 25_000_000


def faults(path: Path) -> list[str]:
    wheel = zipfile.ZipFile(path)
    expected = ["offramp/_core.abi3.so", *(f"offramp/lib/libofframp_{it}.so" for it in BACK_ENDS)]
    found = [f"it lacks {name}" for name in expected if name not in wheel.namelist()]
    if path.stat().st_size >= MAX_BYTES:
        found.append(f"it has {path.stat().st_size:,} bytes")
    for name in wheel.namelist():
        content = wheel.read(name)
        if content.startswith(b"\x7fELF"):
            dynamic = ELFFile(io.BytesIO(content)).get_section_by_name(".dynamic")
            needed = [tag.needed for tag in dynamic.iter_tags("DT_NEEDED")]
            found += [f"{name} needs {it}" for it in needed if not it.startswith(LIBRARIES)]
    return found


if __name__ == "__main__":
    if found := faults(Path(sys.argv[1])):
        sys.exit(f"{sys.argv[1]}: {'; '.join(found)}")
