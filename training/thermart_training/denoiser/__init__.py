"""The shipped denoising CAE, which is trained on simulated panels only."""
