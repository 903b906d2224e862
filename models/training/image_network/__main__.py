"""Train, export or evaluate the image network."""

import argparse
from pathlib import Path

from .evaluate import evaluate_model
from .export import export_network, load_network
from .train import TrainingSettings, train_network


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m piying.models.training.image_network", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    defaults = TrainingSettings()

    train = commands.add_parser("train", help="fine-tune on synthetic crops, or resume from output_directory")
    train.add_argument("data_directory", type=Path)
    train.add_argument("output_directory", type=Path)
    train.add_argument("--duration", type=float, default=defaults.duration_s, help="seconds of training in all")
    train.add_argument("--batch-size", type=int, default=defaults.batch_size)
    train.add_argument("--learning-rate", type=float, default=defaults.learning_rate)
    train.add_argument("--seed", type=int, default=defaults.seed)
    train.add_argument("--backbone", type=Path, help="a local copy of DINOv2-small's model.safetensors")

    export = commands.add_parser("export", help="write a run's weights.pt as ONNX with 8-bit matrices")
    export.add_argument("weights_path", type=Path)
    export.add_argument("output_path", type=Path)

    evaluate = commands.add_parser("evaluate", help="score an .onnx or .pt file on real images")
    evaluate.add_argument("data_directory", type=Path)
    evaluate.add_argument("model_path", type=Path)
    evaluate.add_argument("--tracks", type=Path, help="a directory with a <case>.track for each capture")
    evaluate.add_argument("--threads", type=int, default=1)
    return parser


def main() -> None:
    arguments = build_parser().parse_args()
    if arguments.command == "train":
        settings = TrainingSettings(
            arguments.duration, arguments.batch_size, arguments.learning_rate, arguments.seed, arguments.backbone
        )
        train_network(arguments.data_directory, arguments.output_directory, settings)
    elif arguments.command == "export":
        export_network(load_network(arguments.weights_path), arguments.output_path)
    else:
        evaluate_model(arguments.data_directory, arguments.model_path, arguments.tracks, arguments.threads)


if __name__ == "__main__":
    main()
