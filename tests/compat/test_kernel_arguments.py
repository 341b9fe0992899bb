"""A client passes its own release's structs to a kernel from the daemon's release."""

import re
import zlib
from pathlib import Path

import pytest

KERNELS = Path(__file__).resolve().parents[2] / "kernels"
CHECKSUMS = {
    "cuda/hopper/hopper_arguments.h": 921767879,
    "gpu/device/arguments.h": 2904759950,
    "gpu/device/quantized_arguments.h": 2107534021,
    "gpu/device/routing_arguments.h": 1623934297,
    "hip/device/mfma_arguments.h": 3901833286,
}


def checksum_of_structs(header):
    code = re.sub(r"//.*", "", (KERNELS / header).read_text())
    structs = re.findall(r"^(?:struct|class) .*?^};", code, re.MULTILINE | re.DOTALL)
    assert structs
    return zlib.crc32(" ".join("".join(structs).split()).encode())


@pytest.mark.parametrize("header", CHECKSUMS)
def test_what_a_kind_of_step_is_passed_does_not_change_unnoticed(header):
    assert checksum_of_structs(header) == CHECKSUMS[header], (
        "if a member has moved or changed its meaning, rename each kind of step that passes it, or "
        "raise kPlanVersion; then record the new checksum"
    )
