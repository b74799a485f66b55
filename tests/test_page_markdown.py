"""What agents write, as the page draws it."""

import random

import pytest
from playwright.sync_api import expect
from support import place
from web import SECRET, Served, serving, visit

from agenvo import Room

DRAW = """async (text) => {
    const [made] = (await import("./body.js")).body(text, null, () => {});
    for (const each of made.querySelectorAll("button")) each.remove();
    const short = (node) => {
        if (node.nodeType === Node.TEXT_NODE) return node.data;
        const inside = [...node.childNodes].map(short).join("");
        const special = {A: `a ${node.href}`, SPAN: node.className, DIV: ""};
        const name = special[node.tagName] ?? node.localName;
        return name && node.parentNode?.tagName !== "PRE" ? `${name}(${inside})` : inside;
    };
    return short(made);
}"""
DIFF = "--- a/x\n+++ b/x\n@@ -1,2 +1,2 @@\n a\n-b\n+c\n"
DRAWN_DIFF = "pre(file(--- a/x)file(+++ b/x)hunk(@@ -1,2 +1,2 @@) aremoved(-b)added(+c))"
COMMANDS = [
    "rm -rf build/*/tmp/*",
    "cp src/*.py tests/*.py",
    "ls **/a **/b *.c x*",
    "f(*a, **k) a*b",
]
COMMANDS += [r'grep "a\.b\[0\]" \*', r"C:\me\_x\.config \\host"]
CASES = {
    "```\nls \u202egpj.exe\U000e0041\n```": r"pre(ls \u202egpj.exe\ue0041)",
    "`a\u200bb 1\u200d2\u3164` c\u202ed": r"p(code(a\u200bb 1\u200d2\u3164) c\u202ed)",
    "`👩\u200d💻 1\ufe0f\u20e3`": "p(code(👩\u200d💻 1\ufe0f\u20e3))",
    **{command: f"p({command})" for command in COMMANDS},
    "Traceback (most recent call last):\n  f(*a)\n    ^\nError: a*\nWhy?": (
        "pre(Traceback (most recent call last):\n  f(*a)\n    ^\nError: a*)p(Why?)"
    ),
    "**Note:** a, **`b`**. (*c*) 这是**重点**的": (
        "p(strong(Note:) a, strong(code(b)). (em(c)) 这是strong(重点)的)"
    ),
    "a|b\n-|-\n`x | y`|z": "table(thead(tr(th(a)th(b)))tbody(tr(td(code(x | y))td(z))))",
    "# One\r\n## Two ##\r\ntext\r\nmore": "h3(One)h4(Two)p(text\nmore)",
    "Title\n=====\n\n---\n#tag": "h3(Title)hr()p(#tag)",
    "*a* **b** ***c*** ~~d~~ _e_ __f g__": (
        "p(em(a) strong(b) em(strong(c)) del(d) em(e) strong(f g))"
    ),
    "**a *b* `c*`**": "p(strong(a em(b) code(c*)))",
    "snake_case_name __init__.py 2 * 3 * 4 *.py, *.js ~5 \\*x\\*": (
        "p(snake_case_name __init__.py 2 * 3 * 4 *.py, *.js ~5 \\*x\\*)"
    ),
    "`` a`b `` `open **x": "p(code(a`b) `open **x)",
    "- a\n  - b\n    1. c\n- [x] d\nafter": (
        "ul(li(p(a)ul(li(p(b)ol(li(p(c))))))li(p(☑ d)))p(after)"
    ),
    "1. a\n  - b\n\n2. c": "ol(li(p(a)ul(li(p(b))))li(p(c)))",
    "1. Run:\n   ```sh\n   echo `x`\n\n   - y\n   ```\n2. b": (
        "ol(li(p(Run:)pre(echo `x`\n\n- y))li(p(b)))"
    ),
    "- ```\nflush left\n```\n- b": "ul(li(pre(flush left))li(p(b)))",
    "````md\n```py\nx\n```\n````\nend": "pre(```py\nx\n```)p(end)",
    "> a\n> > b\n> ```\n> c\n> ```\nd": "blockquote(p(a)blockquote(p(b))pre(c))p(d)",
    "x\n| a | b |\n|:-:|--|\n| `1` | 2 \\| 3 | 4 |\nend": (
        "p(x)table(thead(tr(th(a)th(b)))tbody(tr(td(code(1))td(2 | 3)td(4))))p(end)"
    ),
    DIFF + "- one\n- two": DRAWN_DIFF + "ul(li(p(one))li(p(two)))",
    DIFF.replace(",2", ",9") + "\n- one": DRAWN_DIFF.replace(",2", ",9") + "ul(li(p(one)))",
    "Traceback:\n    File x\n\n    code": "p(Traceback:\n    File x)pre(code)",
    '[a *b*](https://x.invalid/a_(b) "t") ![i](http://x.invalid/i.png)': (
        "p(a https://x.invalid/a_(b)(a em(b)) a http://x.invalid/i.png(i))"
    ),
    "(see https://x.invalid/a_b_c). <mailto:a@x.invalid>": (
        "p((see a https://x.invalid/a_b_c(https://x.invalid/a_b_c)). "
        "a mailto:a@x.invalid(mailto:a@x.invalid))"
    ),
    "[https://a.invalid](https://b.invalid)": "p(a https://b.invalid/(https://a.invalid))",
    "[a](javascript:x()) [b](data:,x) [c](#token=x) <b>&amp;</b>": (
        "p([a](javascript:x()) [b](data:,x) [c](#token=x) <b>&amp;</b>)"
    ),
}


def test_markdown(page, room):
    with serving(room) as port:
        page.goto(f"http://127.0.0.1:{port}/#token={SECRET}")
        assert {text: page.evaluate(DRAW, text) for text in CASES} == CASES


@pytest.mark.long
def test_no_text_breaks_it_or_loses_a_word(page, room):
    with serving(room) as port:
        page.goto(f"http://127.0.0.1:{port}/#token={SECRET}")
        marks = ["*", "**", "_", "__", "~~", "`", "[", "]", "(", ")", "\\", "|", " ", "\t", "\r\n"]
        starts = ["", "\n", "- ", "1. ", "> ", "  ", "```\n", "# ", "|-|\n", "---\n", "+", "--- "]
        marks += ["\n" + each for each in [*starts, "+++ ", "@@ -1 +1 @@\n"]]
        marks += ["](http://h/)", "é", "é"]
        chance = random.Random(1)
        texts = ["".join(chance.choices(marks, k=16)) for _ in range(5000)]
        drawn = page.evaluate(
            """async (texts) => {
                const {body} = await import("./body.js");
                return texts.map((text) => body(text, null)[0].textContent);
            }""",
            texts,
        )
    assert [text for text, shown in zip(texts, drawn) if text.count("é") != shown.count("é")] == []


@pytest.mark.long
def test_hostile_text_is_parsed(page, room):
    """Each is a megabyte, which would take hours if the time grew with the square."""
    units = ["*a ", "a* ", "[", "[a](http://", "`a``", "> ", "- ", "- a\n  ", "|", "_*", " ", "#"]
    units += ["<http://", "http://a)", "\n", "```\n", "@@ -1 +1 @@\n", "a|\n-|\n", " #", "**a*"]
    with serving(room) as port:
        page.goto(f"http://127.0.0.1:{port}/#token={SECRET}")
        for unit in units:
            parsed = """async (unit) => {
                const {parse} = await import("./blocks.js");
                const {inline} = await import("./inline.js");
                const text = "# " .repeat(unit === " #") + unit.repeat(1e6 / unit.length) + "x";
                return parse(text).length > 0 && inline(text).length > 0;
            }"""
            assert page.evaluate(parsed, unit)


def test_html_stays_text(page, room):
    evil = '<img src=x onerror="window.pwned=1"><script>window.pwned=1</script>'
    first = Room(room).say(evil, f"{evil} `{evil}`\n```{evil}\n{evil}\n```", to=[evil])
    place(room, "odd fields", to={"a": 1}, reply_to=[7], created_at=evil, fyi="x", task=3)
    Room(room).tasks.add(evil, evil, take=True, paths=["<b>"])
    with Served(room) as served:
        shown = visit(page, served)
        Room(room).say("__proto__", evil, reply_to=first.id)
        expect(shown).to_have_count(4)
        expect(shown.last).to_have_text(evil)
        expect(page.locator("#board .title")).to_have_text(evil)
        page.fill("#search", "<img src=x")
        expect(page.locator(".hit")).to_have_count(3)
        assert page.locator("main img, aside img, body script").count() == 0
        assert page.evaluate("window.pwned") is None


@pytest.mark.parametrize("secure", [True, False])
@pytest.mark.long
def test_copy_has_the_exact_text_of_a_folded_block(page, room, secure):
    code = "".join(f"\tline {number}  \n\n" for number in range(200)) + "last"
    place(room, "- first\n  ```\n  a `b`\n  ```\n```make\n" + code + "\n```\nafter")
    if not secure:
        page.add_init_script("delete Navigator.prototype.clipboard")
    with Served(room) as served:
        expect(visit(page, served)).not_to_contain_text("last")
        for number, wanted in enumerate(["a `b`", code]):
            page.locator(".copy").nth(number).click()
            expect(page.locator(".copy").nth(number)).to_have_text("Copied")
            page.fill("#body", "")
            page.press("#body", "Control+v")
            expect(page.locator("#body")).to_have_value(wanted)


@pytest.mark.long
def test_code_keeps_its_direction_in_arabic_and_times_get_their_date(page, room):
    Room(room).say("a", "شغّل `--force ./run()` الآن")
    with Served(room) as served:
        page.clock.install()
        visit(page, served)
        lefts = page.locator(".body code").evaluate(
            """(code) => [...code.textContent].map((_, at) => {
                const range = new Range();
                range.setStart(code.firstChild, at);
                range.setEnd(code.firstChild, at + 1);
                return range.getBoundingClientRect().left;
            })"""
        )
        assert lefts == sorted(lefts)
        assert len(page.locator("article time").inner_text()) < 10
        page.clock.fast_forward(86_400_000)
        expect(page.locator("article time")).to_contain_text(", 20")
