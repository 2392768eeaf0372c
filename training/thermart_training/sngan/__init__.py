"""The paper's spectrally normalised GAN."""
