"""What every example here ends with."""

import numpy as np

import ascendsim


def check_port(original, original_args, ported, ported_args, expected):
    """The original is right on a2 and refused on 351x, where the port gives the same values."""
    before = ascendsim.simulate(original, *original_args, device="a2", cores=1, strict=True)
    np.testing.assert_array_equal(before.outputs[0], expected)
    try:
        ascendsim.simulate(original, *original_args, device="351x", cores=1)
    except ascendsim.KernelError as error:
        print(error)
    else:
        raise AssertionError("351x should refuse the original")
    after = ascendsim.simulate(ported, *ported_args, device="351x", cores=1, strict=True)
    np.testing.assert_array_equal(after.outputs[0], before.outputs[0])
    print(f"Same values: the original takes {before.cycles:,} cycles on a2, and the port {after.cycles:,} on 351x.")
