import numpy as np
from scipy import special

from optenh.enhancers.dsp.mmse_gain import MmseGain
from optenh.enhancers.stages.stft_stage import split_params
from tests.support import FS


def test_gain_equals_ephraim_malah_estimator_for_gaussian_prior():
    # One frame, with a different pair of a-priori and a-posteriori SNR in each bin.
    xi, gamma = np.reshape(np.meshgrid([0.03, 0.5, 4, 300], [0.4, 2, 30, 900]), (2, 1, -1))
    nu = gamma * xi / (1 + xi)
    bessel_terms = (1 + nu) * special.i0e(nu / 2) + nu * special.i1e(nu / 2)
    expected = np.clip(np.sqrt(np.pi * nu) / 2 / gamma * bessel_terms, 10 ** (-30 / 20), 1)
    ones = np.ones(xi.shape, np.float32)

    output = MmseGain(FS, bin_count=xi.size).step(
        ones[:, None].astype(np.complex64),
        power=np.float32(gamma),
        interference_psd=ones,
        speech_psd=np.float32(xi),
        params=split_params({"se.mu": 1, "se.beta": 1, "se.gain_floor_db": -30}).se,
    )

    np.testing.assert_allclose(output[:, 0].real, expected, rtol=2e-3)
