"""A CPU client of our own.

JAX's queues calls one behind another, and with several threads it declines to compile a loop as one kernel, which costs
a factor of ten. Ours runs in the calling thread.
"""

import os
from functools import cache
from typing import Any

import jax
from jaxlib import xla_client


@cache
def device() -> jax.Device:
    """The one device of that client."""
    users_own = os.environ.get("PJRT_NPROC")
    os.environ["PJRT_NPROC"] = "1"
    try:
        client = xla_client.make_cpu_client(asynchronous=False)
    finally:
        os.environ.pop("PJRT_NPROC")
        if users_own is not None:
            os.environ["PJRT_NPROC"] = users_own
    if jax.__version_info__ < (0, 11):
        _compile_loops_whole(client)
    return client.local_devices()[0]  # type: ignore[attr-defined]


def _compile_loops_whole(client: object) -> None:
    """Have JAX 0.10, the last for Python 3.11, compile our client's loops as single kernels, as later versions do.

    The setting is an entry in a map, which `compiler_options` cannot reach, and `XLA_FLAGS` would change it for the
    user's own programs too. So we append it to the serialised options, where protocol buffers merge it in.
    """
    from jax._src import compiler

    def field(tag: bytes, content: bytes) -> bytes:
        return tag + bytes([len(content)]) + content

    entry = field(b"\x0a", b"xla_cpu_small_while_loop_byte_threshold") + field(b"\x12", b"1000000000")
    # executable_build_options (field 3) > debug_options (3) > xla_backend_extra_options (500)
    setting = field(b"\x1a", field(b"\x1a", field(b"\xa2\x1f", entry)))
    usual_options = compiler.get_compile_options

    def options(*arguments: Any, **keywords: Any) -> xla_client.CompileOptions:
        usual = usual_options(*arguments, **keywords)
        if keywords.get("backend") is not client:
            return usual
        return xla_client.CompileOptions.ParseFromString(usual.SerializeAsString() + setting)

    compiler.get_compile_options = options
