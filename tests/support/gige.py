"""Aravis's fake GigE camera, extended with FLIR's features. Only for a loopback-only namespace."""

import ctypes
import socket
from contextlib import ExitStack

from support.cameras import PERIOD_S, Shutter
from thermart_hardware.cameras import aravis
from thermart_hardware.cameras.gige import GigeCamera

WIDTH, HEIGHT, EXPOSURE_US = 0x100, 0x104, 0x120
FIRST_FLIR_REGISTER = 0x5000
MODELS = {
    "A655sc": {
        "IRFormat": ["Radiometric", "TemperatureLinear100mK", "TemperatureLinear10mK"],
        "NUCMode": ["Automatic", "Off"],
    },
    "A35": {
        "CMOSBitDepth": ["bit8bit", "bit14bit"],
        "TemperatureLinearMode": ["Off", "On"],
        "TemperatureLinearResolution": ["Low", "High"],
        "NUCMode": ["Automatic", "Manual"],
    },
    "stock": {},
}


def is_network_isolated():
    return [name for _, name in socket.if_nameindex()] == ["lo"]


class GigeRig(ExitStack):
    """The fake's image is a moving ramp over all 16 bits, scaled by 1 + log10(exposure/10 ms)."""

    shape, unit, level, rel = (128, 256), "kelvin", 327.0, 0.03

    def __init__(self, directory, monkeypatch, model="A655sc"):
        import gi

        gi.require_version("Aravis", "0.8")
        from gi.repository import Aravis

        assert is_network_isolated(), (
            "discovery broadcasts, so this needs a loopback-only namespace"
        )
        super().__init__()
        self._features = [*MODELS[model], "NUCAction"] if MODELS[model] else []
        xml = Aravis.FakeCamera.new("GV01").get_genicam_xml()[0]
        xml = xml.replace(
            "</RegisterDescription>", self._build_xml_nodes(model) + "</RegisterDescription>"
        )
        if model == "A35":
            xml = xml.replace('Name="Mono16"', 'Name="Mono14"')
        (directory / "camera.xml").write_text(xml)
        self._server = Aravis.GvFakeCamera.new_full(
            "127.0.0.1", "GV01", str(directory / "camera.xml")
        )
        self.write = self._server.get_fake_camera().write_register
        self.write(HEIGHT, self.shape[0])
        self.write(WIDTH, self.shape[1])
        self.callback(self.unplug)

    def create_camera(self, **options):
        return GigeCamera("127.0.0.1", period_s=PERIOD_S, **options)

    def send_images(self, create_image):
        """Replace the ramp with the bytes of the array that `create_image()` returns."""
        library = ctypes.CDLL(aravis.LIBRARY)
        library.arv_buffer_get_data.restype = ctypes.c_void_p

        @ctypes.CFUNCTYPE(None, ctypes.c_void_p)
        def fill_buffer(buffer):
            data = create_image().tobytes()
            address = library.arv_buffer_get_data(ctypes.c_void_p(buffer), None)
            ctypes.memmove(address, data, len(data))

        # PyGObject would free the callback on return. The hash of its wrapper is the C address.
        self._fill_buffer = fill_buffer
        fake_camera = ctypes.c_void_p(hash(self._server.get_fake_camera()))
        library.arv_fake_camera_set_fill_pattern(fake_camera, fill_buffer, None, None)

    def freeze_image(self):
        self.write(EXPOSURE_US, 1)

    def set_packet_loss(self, ratio):
        self._server.set_property("gvsp-lost-ratio", ratio)

    def unplug(self):
        self._server = self.write = None

    def read_feature(self, feature):
        address = FIRST_FLIR_REGISTER + 4 * self._features.index(feature)
        return self._server.get_fake_camera().read_register(address)[1]

    @property
    def shutter(self):
        return Shutter(
            deferred=bool(self.read_feature("NUCMode")), run_count=self.read_feature("NUCAction")
        )

    def _build_xml_nodes(self, model):
        nodes = ['<Float Name="ObjectEmissivity"><Value>0.95</Value></Float>']
        for index, name in enumerate(self._features):
            value = f"<pValue>{name}Register</pValue>"
            entries = "".join(
                f'<EnumEntry Name="{entry}"><Value>{entry_value}</Value></EnumEntry>'
                for entry_value, entry in enumerate(MODELS[model].get(name, []))
            )
            nodes += [
                f'<Enumeration Name="{name}">{entries}{value}</Enumeration>'
                if entries
                else f'<Command Name="{name}">{value}<CommandValue>1</CommandValue></Command>',
                f'<IntReg Name="{name}Register"><Length>4</Length><AccessMode>RW</AccessMode>'
                f"<Address>{FIRST_FLIR_REGISTER + 4 * index}</Address><pPort>Device</pPort>"
                "<Sign>Unsigned</Sign><Endianess>BigEndian</Endianess></IntReg>",
            ]
        return "".join(nodes)
