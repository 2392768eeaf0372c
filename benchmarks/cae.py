"""Times the shipped CAE in ONNX Runtime against the paper's in eager torch, at equal threads."""

import sys

import torch
from panels import simulate_demo_frames
from timing import measure_medians, print_comparison

from thermart.models.cae import Cae
from thermart_training.cae.network import PaperCae


@torch.inference_mode()
def compare_frame_time(frame, threads):
    torch.set_num_threads(threads)
    stream = Cae(threads=threads).create_stream(frame.shape, "kelvin")
    image = torch.rand(1, 1, *frame.shape)
    default_layout, channels_last = (
        PaperCae().layers,
        PaperCae().layers.to(memory_format=torch.channels_last),
    )
    seconds = measure_medians(
        {
            "shipped CAE": lambda: stream.push(frame),
            "paper's CAE": lambda: default_layout(image).sigmoid(),
            "paper's CAE, channels last": lambda: channels_last(image).sigmoid(),
        },
        round_count=3,
        calls_per_round=10,
    )
    return print_comparison(
        f"{frame.shape}, {threads} thread(s)", seconds, subject="shipped CAE", target_ratio=2
    )


if __name__ == "__main__":
    frame = simulate_demo_frames()[80]
    frames = frame, frame.repeat(2, axis=0).repeat(2, axis=1)
    results = [
        compare_frame_time(scaled_frame, threads) for scaled_frame in frames for threads in (1, 2)
    ]
    sys.exit(not all(results))
