"""The phase of a spectrum, as PyTorch exports it for vocoders."""

import numpy as np
import pytest
from onnx_models import assert_close, load, noise, parse, run_onnxruntime


@pytest.mark.parametrize(("length", "phase"), [(20, np.pi), (16, -np.pi)])
def test_a_negative_first_bin_has_the_phase_that_onnx_runtime_gives_it(length, phase):
    model = parse(f"""phases (float[1, 60, 1] x) => (first) <int64 step = {{5}},
            int64 length = {{{length}}}, int64 i0 = {{0}}, int64 i1 = {{1}},
            float zero = {{0}}, float pi = {{3.14159274}}> {{
        spectrum = STFT(x, step, , length)
        bins = Transpose<perm = [0, 2, 1, 3]>(spectrum)
        real = Gather<axis = 3>(bins, i0)
        imaginary = Gather<axis = 3>(bins, i1)
        slope = Div(imaginary, real)
        angle = Atan(slope)
        up = Add(angle, pi)
        down = Sub(angle, pi)
        is_above = Greater(imaginary, zero)
        turned = Where(is_above, up, down)
        is_left = Less(real, zero)
        all = Where(is_left, turned, angle)
        first = Gather<axis = 1>(all, i0)
    }}""")
    feeds = {"x": noise(1, 60, 1) / 100 - 1}
    (expected,) = run_onnxruntime(model, feeds)
    np.testing.assert_allclose(expected, phase, rtol=1e-5)
    assert_close(load(model).run(feeds)["first"], expected)
