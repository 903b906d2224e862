"""The image network: DINOv2-small, fine-tuned on synthetic crops to estimate body keypoints and their depths."""
