"""The console, and review, during a dive."""

import os
import re
import signal
import subprocess

import numpy as np
from playwright.sync_api import expect

from o2exp_ros import srv
from o2exp_ros.mission.reader import Mission
from support.browser import browsing, card, snap, unused_address, visit
from support.graphs import O2EXP, Vehicle, children, live
from support.missions import check_crops
from support.scenes import QUICK


def drag(page, xyxy):
    frame = page.locator("#picture").bounding_box()
    (x0, y0), (x1, y1) = np.reshape(xyxy, (2, 2)) * frame["width"] / 640 + (frame["x"], frame["y"])
    page.mouse.move(x0, y0)
    page.mouse.down()
    page.mouse.move(x1, y1)
    page.mouse.up()


def test_watching_teaching_and_reviewing_a_dive(watcher, tmp_path):
    mission, address = tmp_path / "reef", unused_address()
    (tmp_path / "quick.yaml").write_text(QUICK)
    options = (
        "--mission",
        mission,
        "--config",
        tmp_path / "quick.yaml",
        "--console",
        address,
        "--period",
        9999,
    )

    def is_watching():
        return "console" in [
            info.node_name for info in watcher.node.get_subscriptions_info_by_topic("/o2exp/image_raw")
        ]

    def names_now():
        return {d.results[0].hypothesis.class_id for array in watcher.frames(3) for d in array.detections}

    with Vehicle() as vehicle, live(*vehicle.options, *options) as process:
        watcher.frames(3)
        assert not is_watching()
        with browsing() as page:
            visit(page, address.url(""))
            expect(page.locator("#picture")).to_have_js_property("naturalWidth", 960)
            expect(page.locator("#depth")).to_contain_text(re.compile(r"1[12]\.\d m"))
            expect(page.locator("#next-update")).to_contain_text(":")
            expect(card(page, "echinus").locator("img").first).to_have_js_property("naturalWidth", 128)
            assert is_watching()
            page.locator("#transect input").fill("T1")
            page.get_by_text("Start the transect").click()
            expect(page.locator("#transect button")).to_have_text("End the transect")

            vehicle.hovering = True
            watcher.frames(10)
            for _ in range(2):  # so that the picture on the screen is of the hover
                with page.expect_response(
                    lambda response: response.url.endswith("/picture") and response.status == 200
                ):
                    pass
            with page.expect_response("**/api/freeze"):
                page.locator("#freeze").click()
            view, vehicle.hovering = vehicle.view, False
            for xyxy in view.xyxy[(np.array(view.kinds) == "sponge") & (view.visible > 0.8)]:
                drag(page, xyxy.tolist())
            page.locator("#taught").fill("海绵")
            snap(page, "teaching")
            page.get_by_role("button", name="Teach", exact=True).click()

            vehicle.filming, vehicle.garbled = False, True
            expect(page.locator("#alerts b")).to_have_text(["Video lost", "Telemetry lost"])
            snap(page, "lost")
            page.goto("about:blank")
            watcher.until(lambda: not is_watching() and watcher.states()[-1] not in ("idle", "running"))
            assert watcher.on["update_status"][-1].new_classes == ["海绵"]
            vehicle.filming, vehicle.garbled = True, False
            watcher.until(lambda: "海绵" in names_now())
            visit(page, address.url(""))
            expect(card(page, "海绵")).to_contain_text("named by a person")
            expect(page.locator("#alerts b")).to_have_count(0)
            page.get_by_text("End the transect").click()
            page.locator("#pause").click()
            expect(page.locator("#alerts")).to_have_text("sampling is paused")

        subprocess.run([*O2EXP, "rename", "海绵", "sponge", "--mission", mission], check=True)
        watcher.until(lambda: "sponge" in names_now())
        os.kill(children(process)["sample_buffer"], signal.SIGKILL)
        watcher.until_said("sample_buffer", "paused")
        assert (
            watcher.call(srv.Review, "review", action="reject", arguments=["echinus"]).message
            == "rejected echinus"
        )
        watcher.until(lambda: "echinus" not in (names := names_now()) and "sponge" in names)
        assert "no class" in watcher.call(srv.Review, "review", action="reject", arguments=["echinus"]).error
    with Mission(mission) as opened:
        (transect,) = opened.review().transects
        (recording,) = opened.recordings()
        assert recording.start_ns < transect.start_ns < transect.end_ns < recording.end_ns
        check_crops(opened)
