"""The paper's convolutional autoencoder."""
