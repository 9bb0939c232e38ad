"""What a newcomer sees first."""

import gzip
import re
from importlib.resources import files

from tests.lab.screen import screen


async def test_it_opens_on_a_wait_for_a_rack_with_an_idle_holder_and_a_remedy():
    async with screen("--demo", size=(140, 48)) as ui:
        text = " ".join((await ui.see("It then starts now.")).split())
        assert "no rack has 16 GPU free" in ui.line("›pretrain-51") and "All jobs" in ui.line("─ 2 ")
        assert "20 H100" in text and "Needs 16 GPU in one rack." in text
        assert "kim's notebook has held 4 at 0%" in text
        assert "stop vision/notebook (kim). It then starts now." in text
        assert "OOMKilled" in ui.line("distill-bert") and "1 GPU idle" in ui.line("sim2real")
        assert not re.search(r"GPU +\? ", ui.text), "every job that runs on GPUs has figures"


async def test_someone_who_says_who_they_are_starts_on_their_own_job():
    async with screen("--demo", "--me", "sam") as ui:
        assert "Why migrate-db waits" in ui.text


def test_the_recording_is_small_and_names_no_address_or_path():
    packed = (files("ktop") / "demo.jsonl.gz").read_bytes()
    assert len(packed) < 400_000
    assert re.findall(rb"127\.0\.0\.1|localhost:|/tmp/|/dev/|-token|Bearer", gzip.decompress(packed)) == []
