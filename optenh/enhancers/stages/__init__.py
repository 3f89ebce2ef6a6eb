"""The stages of an enhancer. `mvdr` and `se` operate on spectra, inside `stft_stage`."""
