"""Opening a page on the disk in headless Chromium."""

import html
import json
import os
import re
import subprocess

_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--allow-file-access-from-files",
    "--enable-logging=stderr",
    "--dump-dom",
]
# The report allows no script, so a page around it does the looking.
_LOOKER = """<!doctype html><body><script>
function look(page) {
  const colours = image => {
    const canvas = document.createElement("canvas").getContext("2d");
    canvas.drawImage(image, 0, 0, 300, 150);
    return new Set(new Uint32Array(canvas.getImageData(0, 0, 300, 150).data.buffer)).size;
  };
  document.querySelector("pre").textContent = JSON.stringify({
    colours: [...page.images].map(colours),
    text: page.body.textContent,
    tags: [...page.querySelectorAll("*")].map(each => each.localName),
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  });
  console.log("looked");
}
</script><pre></pre><iframe src="PAGE" width="WIDTH" onload="look(this.contentDocument)"></iframe>
"""


def look_at(page, width, scratch):
    """What the page shows at that width, and the console's messages, the last of which is `looked`."""
    (scratch / "looker.html").write_text(_LOOKER.replace("PAGE", page.as_uri()).replace("WIDTH", str(width)))
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    profile, address = f"--user-data-dir={scratch / 'profile'}", (scratch / "looker.html").as_uri()
    done = subprocess.run(
        ["chromium", *_FLAGS, *as_root, profile, address], capture_output=True, encoding="utf-8", timeout=120
    )
    seen = json.loads(html.unescape(re.search("<pre>(.+)</pre>", done.stdout, re.DOTALL)[1]))
    return seen, re.findall(r'CONSOLE[^"]*"(.*)"', done.stderr)
