import shutil

import pytest

# Everything that leaves the page, spills from its box, or is written over other text in a figure.
FAULTS = """() => {
  const faults = [], width = document.documentElement.clientWidth;
  const say = (fault, element) => faults.push(`${fault}: ${element.textContent.slice(0, 60)}`);
  document.querySelectorAll("details").forEach(details => details.open = true);
  if (document.documentElement.scrollWidth > width) say("scrolls sideways", document.body);
  for (const element of document.querySelectorAll("p, li, pre, h1, h2, h3, th, td, figcaption, .table"))
    if (element.scrollWidth > element.clientWidth + 1) say("spills", element);
  for (const svg of document.querySelectorAll("svg")) {
    const frame = svg.getBoundingClientRect(), texts = [...svg.querySelectorAll("text")];
    const boxes = texts.map(text => text.getBoundingClientRect());
    boxes.forEach((box, index) => {
      if (box.left < frame.left - 2 || box.right > frame.right + 2 || box.top < frame.top - 2
          || box.bottom > frame.bottom + 2) say("is cut off", texts[index]);
      for (const other of boxes.slice(0, index)) {
        const across = Math.min(box.right, other.right) - Math.max(box.left, other.left);
        const down = Math.min(box.bottom, other.bottom) - Math.max(box.top, other.top);
        if (across > 1 && down > 0.35 * Math.min(box.height, other.height)) say("overlaps", texts[index]);
      }
    });
  }
  return faults;
}"""


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="needs the package playwright")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    with playwright.sync_playwright() as running:
        yield running.chromium.launch(executable_path=chromium)


@pytest.mark.parametrize("width", [1280, 900, 360])
@pytest.mark.parametrize("result", ["analysis", "operant_analysis"])
def test_the_report_fits_the_screen_and_needs_nothing_else(browser, request, result, width, tmp_path):
    (path := tmp_path / "report.html").write_text(request.getfixturevalue(result).html, encoding="utf-8")
    page, requests, complaints = browser.new_page(viewport={"width": width, "height": 800}), [], []
    page.on("request", lambda made: requests.append(made.url))
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda complaint: complaints.append(complaint))
    page.goto(path.as_uri())
    assert page.locator("section").count() == 9
    assert page.locator("svg").count() >= 5
    assert page.evaluate(FAULTS) == []
    assert (requests, complaints) == ([path.as_uri()], [])

    page.evaluate("document.querySelector('svg text').textContent = 'much too long '.repeat(40)")
    assert any(fault.startswith("is cut off") for fault in page.evaluate(FAULTS))
