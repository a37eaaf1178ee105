import torch


def with_gradients(outputs, inputs):
    """The outputs, and the gradients of one fixed random combination of them."""
    outputs = [outputs] if isinstance(outputs, torch.Tensor) else list(outputs)
    random = torch.Generator().manual_seed(1)
    loss = sum((x * torch.randn(x.shape, generator=random)).sum() for x in outputs)
    return [*outputs, *torch.autograd.grad(loss, list(inputs), allow_unused=True, materialize_grads=True)]


def assert_all_close(actual, expected, tolerance=1e-4):
    """Each tensor is within ``tolerance`` of the expected one's largest number."""
    for index, (a, b) in enumerate(zip(actual, expected, strict=True)):
        scale = max(float(b.detach().abs().max()), 1e-2) if b.numel() else 1
        torch.testing.assert_close(
            a, b.to(a.dtype), rtol=0, atol=tolerance * scale, msg=lambda text, i=index: f"#{i}: {text}"
        )
