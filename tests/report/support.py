"""Checks that apply to every page."""

PHONE_WIDTH_PX = 390
DESKTOP_WIDTH_PX = 1280
MIN_FONT_SIZE_PX = 11
MIN_CONTRAST_RATIO = 4.5  # WCAG 2, level AA.
MEASURE_PAGE = """() => {
  const computeLuminance = (color) => {
    const [r, g, b] = color.match(/[\\d.]+/g).map((x) => ((x / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b;
  };
  const findBackground = (element) => {
    const color = getComputedStyle(element).backgroundColor;
    return color.startsWith("rgb(") ? color : findBackground(element.parentElement);
  };
  const computeContrast = (element) => {
    const colors = [getComputedStyle(element).color, findBackground(element)];
    const luminances = colors.map((color) => computeLuminance(color) + 0.05);
    return Math.max(...luminances) / Math.min(...luminances);
  };
  const hasText = (element) => [...element.childNodes].some((node) => node.data?.trim());
  const overlapsNext = (tick) =>
    tick.getBoundingClientRect().right > tick.nextElementSibling?.getBoundingClientRect().left + 1;
  const isCut = (box) => box.scrollWidth > box.clientWidth + 1;
  const losesRowLabel = (box) => {
    box.scrollLeft = box.scrollWidth;
    const label = box.querySelector("tbody tr:not(.group) > :first-child");
    return label && label.getBoundingClientRect().left < box.getBoundingClientRect().left - 1;
  };
  const findVisible = (selector) =>
    [...document.querySelectorAll(selector)].filter((element) => element.checkVisibility());
  const texts = findVisible("body *").filter(hasText);
  return {
    width: document.documentElement.scrollWidth,
    luminance: computeLuminance(findBackground(document.body)),
    font_size: Math.min(...texts.map((text) => parseFloat(getComputedStyle(text).fontSize))),
    contrast: Math.min(...texts.map(computeContrast)),
    overlapping_ticks: findVisible(".x-ticks span").filter(overlapsNext).length,
    cut_tables: findVisible(".scroll").filter(isCut).length,
    unlabelled_tables: findVisible(".scroll").filter(losesRowLabel).length,
  };
}"""


def assert_page_is_legible(browser, url):
    """Open `url`, and apply `assert_layout_is_legible`."""
    page = browser.new_page()
    page.goto(url)
    assert_layout_is_legible(page)
    page.close()


def assert_layout_is_legible(page):
    """Check an open page on a phone and on a desktop, in the light and the dark theme."""
    for width_px in (PHONE_WIDTH_PX, DESKTOP_WIDTH_PX):
        page.set_viewport_size({"width": width_px, "height": 800})
        for color_scheme in ("light", "dark"):
            page.emulate_media(color_scheme=color_scheme)
            metrics = page.evaluate(MEASURE_PAGE)
            context = (width_px, color_scheme, metrics)
            assert metrics["width"] <= width_px, context
            assert (metrics["luminance"] < 0.1) == (color_scheme == "dark"), context
            assert metrics["font_size"] >= MIN_FONT_SIZE_PX, context
            assert metrics["contrast"] >= MIN_CONTRAST_RATIO, context
            assert metrics["overlapping_ticks"] == metrics["unlabelled_tables"] == 0, context
            assert width_px == PHONE_WIDTH_PX or metrics["cut_tables"] == 0, context
