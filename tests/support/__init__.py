"""What tests share: harnesses, fakes and reference models."""
