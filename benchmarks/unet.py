"""The peer: a U-Net with a pretrained ResNet-18 encoder, a locally trained baseline. It is also the teacher."""

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn

from drf.network.architecture import OUTPUTS


def convolution(before: int, after: int, size: int = 3, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(before, after, size, stride, size // 2, bias=False)


class Residual(nn.Module):
    """Attribute names follow the published weights."""

    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = convolution(before, after, 3, after // before), nn.BatchNorm2d(after)
        self.conv2, self.bn2 = convolution(after, after), nn.BatchNorm2d(after)
        narrowing = [convolution(before, after, 1, 2), nn.BatchNorm2d(after)] if after != before else []
        self.downsample = nn.Sequential(*narrowing)

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.bn2(self.conv2(torch.relu(self.bn1(self.conv1(x))))) + self.downsample(x))


def decoder_stage(before: int, after: int) -> nn.Sequential:
    pairs = [(convolution(width, after), nn.BatchNorm2d(after), nn.ReLU(inplace=True)) for width in (before, after)]
    return nn.Sequential(*pairs[0], *pairs[1])


class UNet(nn.Module):
    """Takes the same input as the product's network, and gives the same outputs per 1 m site."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = convolution(3, 64, 7, 2), nn.BatchNorm2d(64)
        for number, (before, after) in enumerate([(64, 64), (64, 128), (128, 256), (256, 512)], 1):
            self.add_module(f"layer{number}", nn.Sequential(Residual(before, after), Residual(after, after)))
        published = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
        self.load_state_dict({name: value for name, value in published.items() if not name.startswith("fc.")})
        self.decoder = nn.ModuleList(decoder_stage(*each) for each in [(768, 128), (256, 96), (160, 64), (128, 32)])
        self.head = nn.Conv2d(32, OUTPUTS, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        skips = [torch.relu(self.bn1(self.conv1(x)))]
        x = nn.functional.max_pool2d(skips[0], 3, 2, 1)
        for number in range(1, 5):
            x = self.get_submodule(f"layer{number}")(x)
            skips.append(x)
        for stage, skip in zip(self.decoder, skips[-2::-1], strict=True):
            x = stage(torch.cat([nn.functional.interpolate(x, scale_factor=2), skip], 1))
        return self.head(x)
