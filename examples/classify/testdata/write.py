"""Writes one picture in each Exif orientation. Pillow shows each with red, green, blue and white quarters."""

from pathlib import Path

from PIL import ExifTags, Image, ImageOps

upright = Image.new("RGB", (32, 32), "white")
for colour, corner in ("red", (0, 0)), ("lime", (16, 0)), ("blue", (0, 16)):
    upright.paste(Image.new("RGB", (16, 16), colour), corner)

for orientation in range(1, 9):
    exif = Image.Exif()
    exif.endian = "<>"[orientation % 2]
    exif[ExifTags.Base.Make] = "camera"
    exif[ExifTags.Base.Orientation] = orientation
    for stored in upright, *map(upright.transpose, Image.Transpose):
        stored = stored.copy()
        stored.info["exif"] = exif.tobytes()
        if ImageOps.exif_transpose(stored).tobytes() == upright.tobytes():
            stored.save(Path(__file__).with_name(f"{orientation}.jpg"), exif=exif, optimize=True)
