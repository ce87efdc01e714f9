"""SAM 2 as a teacher: it boxes the things that a data set's makers left unlabelled.

Most are stones and weed. They teach FRPN to box any faint, textured thing, as a camouflaged animal is.
"""

import cv2
import numpy as np
import torch
from torchvision.ops import masks_to_boxes, nms
from transformers import Sam2Config, Sam2Model

from o2exp_ros.model.geometry import colour_statistics
from o2exp_ros.structures.detections import box_intersection
from o2exp_ros.structures.frame import fit
from o2exp_ros.training.teachers import loading_teacher

_SIDE = 512  # half SAM's own, for a quarter of the time
_GRID = 7
_MIN_QUALITY = 0.45  # predicted IoU times the mask's stability
_PICTURE_SIDE = 640
_THING_SIDES = (28, 220)
_SLACK = 0.04  # people draw boxes a little wider than the mask


def thing_box(outline: np.ndarray, labelled: np.ndarray, size_wh: np.ndarray) -> np.ndarray | None:
    """The box of an outline (N, 2), unless it is scenery, a wisp, or part of a labelled object."""
    box = np.concatenate([outline.min(0), outline.max(0) + 1]).astype(np.float32)
    size = box[2:] - box[:2]
    whole = box[:2].min() >= 3 and (size_wh - box[2:]).min() > 3
    solid = cv2.contourArea(outline) >= 0.3 * size.prod()
    free = box_intersection(box[None], labelled).max(initial=0) <= 0.4 * size.prod()
    if whole and solid and free and _THING_SIDES[0] < np.sqrt(size.prod()) < _THING_SIDES[1]:
        return box + np.concatenate([-size, size]) * _SLACK
    return None


class SamLabeller:
    def __init__(self, name: str) -> None:
        with loading_teacher(name) as (self._device, self._dtype):
            config = Sam2Config.from_pretrained(name)
            config.prompt_encoder_config.image_size = _SIDE
            config.vision_config.backbone_feature_sizes = [[_SIDE // stride] * 2 for stride in (4, 8, 16)]
            self._sam = Sam2Model.from_pretrained(name, config=config).to(self._device, self._dtype).eval()

    @torch.no_grad()
    def _masks(self, bgr: np.ndarray) -> np.ndarray:
        """The logits (N, H, W) of the distinct, well-defined masks that a grid of clicks gives."""
        mean, spread = colour_statistics(bgr)
        pixels = torch.tensor(cv2.resize((bgr - mean) / spread, (_SIDE, _SIDE))).flip(-1).permute(2, 0, 1)
        embeddings = self._sam.get_image_embeddings(pixels[None].to(self._device, self._dtype))
        steps = (torch.arange(_GRID) + 0.5) / _GRID * _SIDE
        clicks = torch.cartesian_prod(steps, steps)[None, :, None].to(self._device, self._dtype)
        answers = [self._sam(image_embeddings=embeddings, input_points=row) for row in clicks.split(_GRID, 1)]
        masks = torch.cat([answer.pred_masks[0] for answer in answers]).flatten(0, 1).float()
        quality = torch.cat([answer.iou_scores[0] for answer in answers]).flatten().float()
        quality *= (masks > 1).sum((1, 2)) / (masks > -1).sum((1, 2)).clamp(min=1)
        cover = (masks > 0).float().mean((1, 2))
        kept = (quality >= _MIN_QUALITY) & (cover > 0.001) & (cover < 0.25)
        masks, quality = masks[kept], quality[kept]
        return masks[nms(masks_to_boxes(masks > 0).float(), quality, 0.5)].cpu().numpy()

    def things(self, original: np.ndarray, labelled: np.ndarray) -> np.ndarray:
        """The boxes (N, 4) of a picture's things, other than the labelled ones."""
        bgr = fit(original, _PICTURE_SIDE)
        scale, size_wh, boxes = _PICTURE_SIDE / max(original.shape[:2]), np.array(bgr.shape[1::-1]), []
        for mask in self._masks(bgr):
            inside = (cv2.resize(mask, size_wh.tolist()) > 0).astype(np.uint8)
            if outlines := cv2.findContours(inside, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
                boxes.append(thing_box(max(outlines, key=cv2.contourArea)[:, 0], labelled * scale, size_wh))
        return np.array([box for box in boxes if box is not None]).reshape(-1, 4) / scale
