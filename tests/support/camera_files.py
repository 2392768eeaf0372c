"""Small files in third-party formats, built from the formats' specifications."""

import struct

import cv2
import h5py
import imagecodecs
import numpy as np

PLANCK = {"r1": 21106.77, "b": 1501.0, "f": 1.0, "o": -7340, "r2": 0.012545}
AIR = (0.006569, 0.01262, -0.002276, -0.00667, 1.9)


def create_warming_frames(frame_count=10, shape=(12, 16)):
    """Return frames of a textured surface that warms up, in kelvin to two decimals."""
    rng = np.random.default_rng(0)
    rise = np.linspace(1, 4, frame_count)[:, None, None] * rng.uniform(0.5, 1, shape)
    return (293.15 + rise + rng.normal(0, 0.02, rise.shape)).round(2).astype(np.float32)


def compute_black_body_counts(kelvin):
    p = PLANCK
    signal = p["r1"] / (p["r2"] * (np.exp(p["b"] / np.float64(kelvin)) - p["f"])) - p["o"]
    return np.rint(signal).astype(np.uint16)


def encode_fff(
    counts, *, coding="uncompressed", order="<", outer=">", epoch_s=1.6e9, info=True, scene=None
):
    """Return one FLIR frame. The default `scene` is a black body at distance 0."""
    height, width = counts.shape
    payload = {
        "uncompressed": lambda: counts.astype(f"{order}u2").tobytes(),
        "png": lambda: imagecodecs.png_encode(counts),
        "swapped png": lambda: imagecodecs.png_encode(counts.byteswap()),
        "jpeg-ls": lambda: imagecodecs.jpegls_encode(counts),
    }[coding]()
    records = [(1, struct.pack(f"{order}3H26x", 2, width, height) + bytes(payload))]
    if info:
        camera = bytearray(0x480)
        struct.pack_into(f"{order}H", camera, 0, 2)
        struct.pack_into(f"{order}6f4xf", camera, 0x20, *(scene or (1, 0, 293, 293, 293, 1, 0.5)))
        struct.pack_into(f"{order}3f12x5f", camera, 0x58, *[*PLANCK.values()][:3], *AIR)
        struct.pack_into(f"{order}if", camera, 0x308, PLANCK["o"], PLANCK["r2"])
        struct.pack_into(f"{order}IH", camera, 0x384, int(epoch_s), round(epoch_s % 1 * 1000))
        struct.pack_into(f"{order}H", camera, 0x464, 30)
        records.insert(0, (0x20, bytes(camera)))
    offset, directory = 64 + 32 * len(records), b""
    for kind, record in records:
        directory += struct.pack(f"{outer}H10xII12x", kind, offset, len(record))
        offset += len(record)
    header = struct.pack(f"{outer}4s16xIII32x", b"FFF", 100, 64, len(records))
    return header + directory + b"".join(record for _, record in records)


def encode_seq_frames(kelvin, *, step_s=0.5, **options):
    frames = enumerate(compute_black_body_counts(kelvin))
    return [encode_fff(counts, epoch_s=1.6e9 + step_s * n, **options) for n, counts in frames]


def encode_plain_jpeg():
    return cv2.imencode(".jpg", np.zeros((16, 16, 3), np.uint8))[1].tobytes()


def encode_flir_jpeg(frame, chunk_size=700):
    parts = [frame[offset : offset + chunk_size] for offset in range(0, len(frame), chunk_size)]
    segments = b"".join(
        struct.pack(">HH5sBBB", 0xFFE1, len(part) + 10, b"FLIR", 1, index, len(parts) - 1) + part
        for index, part in enumerate(parts)
    )
    return encode_plain_jpeg()[:2] + segments + encode_plain_jpeg()[2:]


def encode_ptw(counts, clock_s, *, declared_count=None):
    frame_count, height, width = counts.shape
    header = bytearray(b"CED".ljust(512, b"\0"))
    struct.pack_into("<II4xII", header, 11, 512, 170, height * width, declared_count or frame_count)
    struct.pack_into("<HH", header, 377, width, height)
    struct.pack_into("<f", header, 403, 0.01)
    for frame, time_s in zip(counts, clock_s, strict=True):
        frame_header, ms = bytearray(170), round(time_s * 1000)
        frame_header[80:84] = (
            ms // 60_000 % 60,
            ms // 3_600_000 % 24,
            ms // 10 % 100,
            ms // 1000 % 60,
        )
        frame_header[160] = ms % 10
        header += frame_header + frame.astype("<u2").tobytes()
    return bytes(header)


def encode_irb(kelvin, *, day=45000.0, compression=0):
    height, width = kelvin.shape
    image = bytearray(1728)
    struct.pack_into("<4H", image, 0, 2, compression, width, height)
    struct.pack_into("<256f", image, 60, *(200 + np.arange(256)))
    struct.pack_into("<d", image, 1624, day)
    image += np.rint((kelvin - 200) * 256).astype("<u2").tobytes()
    header = struct.pack("<5s20xII31x", b"\xffIRB", 64, 1)
    return header + struct.pack("<I8xII12x", 1, 96, len(image)) + bytes(image)


def write_mat73(path, variables):
    """Write `variables` as MATLAB 7.3 does: a dict is a struct, and a list a cell array."""

    def write_node(group, name, value):
        if isinstance(value, dict):
            node, kind = group.create_group(name), "struct"
            for key, member in value.items():
                write_node(node, key, member)
        elif isinstance(value, list):
            reference_group = group.file.require_group("#refs#")
            references = [
                write_node(reference_group, f"r{len(reference_group)}", member).ref
                for member in value
            ]
            node, kind = group.create_dataset(name, data=[references], dtype=h5py.ref_dtype), "cell"
        else:
            data = np.atleast_2d(value).T
            node, kind = group.create_dataset(name, data=data, compression="gzip"), "double"
        node.attrs["MATLAB_class"] = np.bytes_(kind)
        return node

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            write_node(file, name, value)
    with path.open("r+b") as raw:
        raw.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def create_cell_array(frames):
    """A cell array for `scipy.io.savemat`."""
    cells = np.empty(len(frames), object)
    cells[:] = list(frames)
    return cells


def format_table(frame, delimiter=",", decimal=".", end="\n"):
    cells = ([f"{value:.2f}".replace(".", decimal) for value in row] for row in frame)
    return "".join(delimiter.join(row) + end for row in cells)


def write_opencv_video(path, images, codec="MJPG", fps=5):
    size, colour = images[0].shape[1::-1], images[0].ndim == 3
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), fps, size, colour)
    for image in images:
        writer.write(image)
    writer.release()
