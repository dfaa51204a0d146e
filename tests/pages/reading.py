"""Reading a page as its tests do."""

ATTACK = '</pre><img src=x onerror="document.title=1"><script>document.title=1</script>'


def visit(page, path, state=""):
    page.goto(path.as_uri() + state)
    page.wait_for_selector("[data-ready]")


def words(locator):
    return [" ".join(text.split()) for text in locator.all_inner_texts()]


def shown(page, selector):
    return words(page.locator(f":is({selector}):visible"))
