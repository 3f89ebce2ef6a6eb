"""Front ends that several built-in measures share: framing, filter banks and band weights."""
