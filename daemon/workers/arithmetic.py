"""Which library multiplies curve points on this machine, in words for `check` and the log."""

from contextlib import suppress
from pathlib import Path

from twinless.protocol.crypto.kernel import Kernel, Unavailable, find_kernel
from twinless.protocol.errors import install_hint

_REMEDIES = {
    Unavailable.TURNED_OFF: "unset TWINLESS_KERNEL",
    Unavailable.NOT_INSTALLED: install_hint("fast"),
    Unavailable.NOT_LOADABLE: "install OpenSSL 3 (libcrypto.so.3), which the extra `fast` needs",
}


def describe_arithmetic() -> str:
    kernel = find_kernel()
    if isinstance(kernel, Kernel):
        return "Intel's X25519 kernel, with AVX-512 IFMA"
    if kernel in _REMEDIES and _processor_has_ifma():
        return f"libsodium. This processor can go up to 4 times faster: {_REMEDIES[kernel]}"
    return "libsodium, the fastest for this processor"


def _processor_has_ifma() -> bool:
    with suppress(OSError):  # not Linux, where alone the kernel runs
        return "avx512ifma" in Path("/proc/cpuinfo").read_text().split()
    return False
