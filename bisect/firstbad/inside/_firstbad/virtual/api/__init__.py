"""What a program sees of virtual GPUs: `torch.cuda`, and the devices of its tensors."""
