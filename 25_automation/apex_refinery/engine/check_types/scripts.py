"""Checks that are programs: JavaScript and Python assertions, and commands whose output is examined."""

import json
import re
from typing import Any

from apex_refinery.common.text import decode_output
from apex_refinery.common.validation import Count, Number, Text, Texts, ValidationError, json_value, refuse
from apex_refinery.engine.cases.case import Check
from apex_refinery.engine.cases.fields import read_command
from apex_refinery.engine.cases.source import CaseFile
from apex_refinery.engine.check_types import patterns
from apex_refinery.engine.check_types.interface import CheckFields, CheckInput, CheckType, Ruling
from apex_refinery.engine.errors import InfrastructureError
from apex_refinery.engine.values import as_text, bytes_from_json, strict_json, to_json

# Inside the trial's folder, where the subject's own files cannot shadow an assertion's.
_FOLDER = ".apex-check"
# Each host reads a request on standard input, and prints `result`, `threw` or `broken` on its last line.
_PYTHON_HOST = """
import asyncio, dataclasses, inspect, json, math, os, re, runpy, sys
request = json.load(sys.stdin)
def answer(**fields):
    print("\\n" + json.dumps(fields, default=lambda it: it.item() if hasattr(it, "item") else vars(it)))
    sys.exit()
try:
    if request["file"]:
        sys.path.insert(0, os.path.dirname(request["file"]))
        function = runpy.run_path(request["file"])[request["function"] or "get_assert"]
    else:
        scope = {"json": json, "math": math, "re": re}
        exec("def main(output, context):\\n " + request["code"].replace("\\n", "\\n "), scope)
        function = scope["main"]
except Exception as error:
    answer(broken=repr(error))
try:
    result = function(request["output"], request["context"])
    answer(result=asyncio.run(result) if inspect.iscoroutine(result) else result)
except (ImportError, NameError) as error:
    answer(broken=repr(error))
except Exception as error:
    answer(threw=repr(error))
"""
_JAVASCRIPT_HOST = """
const request = JSON.parse(require("fs").readFileSync(0, "utf8"));
const answer = (fields) => process.stdout.write("\\n" + JSON.stringify(fields), () => process.exit());
async function load() {
  if (!request.file) return new Function("output", "context", request.code);
  const loaded = await import(require("url").pathToFileURL(request.file));
  const name = request.function;
  const found = name ? loaded[name] ?? loaded.default?.[name] : loaded.default?.default ?? loaded.default;
  if (typeof found !== "function") throw new Error("the file exports no such function");
  return found;
}
const isBroken = (error) => error instanceof ReferenceError || /MODULE_NOT_FOUND/.test(error?.code);
load().then(
  async (assertion) => {
    try { answer({ result: (await assertion(request.output, request.context)) ?? null }); }
    catch (error) { answer(isBroken(error) ? { broken: String(error) } : { threw: String(error) }); }
  },
  (error) => answer({ broken: String(error) }),
);
"""


class _ScriptFields(CheckFields, kw_only=True):
    value: Text
    threshold: Number | None = None
    config: dict[str, Any] = {}
    vars: dict[str, Any] = {}


class _Assertion(CheckType):
    """As in promptfoo: code that is given `output` and `context`, and returns a boolean, score or result."""

    fields, runs_code, loads_own_files = _ScriptFields, True, True
    argv: tuple[str, ...]
    suffixes: tuple[str, ...]
    imports: str
    """A pattern that finds the names of the files beside it that a script loads."""
    holds_results_to_threshold: bool
    """Whether a result that says `pass` also needs the score. promptfoo asks that only of Python."""

    def parse(self, fields: _ScriptFields, source: CaseFile) -> Check:
        stated = {"threshold": fields.threshold, "config": fields.config, "vars": fields.vars}
        options = {key: json_value(it, key) for key, it in stated.items() if it not in (None, {})}
        if not fields.value.startswith("file://"):
            return fields.check(fields.value.strip("\n").rstrip(), **options)
        name, _, function = fields.value.removeprefix("file://").partition(":")
        if not name.endswith(self.suffixes):
            refuse(("value",), f"the script {name}", f"Use a file that ends in {', '.join(self.suffixes)}.")
        path = source.locate(name, ("value",))
        files = self._with_imports(source.replace(path=path), path.name)
        return fields.check(fields.value, file=path.name, function=function, files=files, **options)

    def _with_imports(self, beside: CaseFile, script: str) -> dict[str, str]:
        """The files are copied into the check, so that the set's hash pins them."""
        files: dict[str, str] = {}
        waiting = [script]
        while waiting:
            if (name := waiting.pop()) not in files:
                files[name] = beside.text_of(name, "value")
                stems = re.findall(self.imports, files[name])
                names = (stem + suffix for stem in stems for suffix in ("", *self.suffixes))
                waiting += [it for it in names if (beside.path.parent / it).is_file()]
        return files

    def body(self, code: str) -> str:
        """One line is an expression, and more are the body of a function."""
        return code if "\n" in code or re.match(r"\s*return\b", code) else f"return {code.strip()}"

    async def grade(self, check: Check, given: CheckInput) -> Ruling:
        from apex_refinery.engine.sandbox.launcher import Launch  # Lint must not pay for asyncio.

        options = check.options
        request = {
            "code": self.body(check.value),
            "file": f"{_FOLDER}/{options['file']}" if "file" in options else None,
            "function": options.get("function"),
            "output": given.text,
            "context": _context(check, given),
        }
        scripts = {f"{_FOLDER}/{name}": text.encode() for name, text in options.get("files", {}).items()}
        own = {name: data for name, data in given.files.items() if not name.startswith(f"{_FOLDER}/")}
        # Without this, a package.json that the subject wrote would decide how Node reads the scripts.
        files = {**own, f"{_FOLDER}/package.json": b"{}", **scripts}
        outcome = (
            await given.launcher.run(Launch(self.argv, 60, json.dumps(request).encode(), files))
        ).outcome
        try:
            answer = dict(strict_json(decode_output(outcome.stdout).strip().rpartition("\n")[2]))
        except (ValueError, TypeError):
            answer = {"broken": decode_output(outcome.stderr).strip().rpartition("\n")[2]}
        if "threw" in answer:  # It fails with `not-` too.
            return Ruling(check.negated, f"it threw {answer['threw']}")
        if "result" not in answer:
            raise InfrastructureError(f"the `{check.name}` check broke down: {answer.get('broken')}")
        is_final = isinstance(answer["result"], dict) and not self.holds_results_to_threshold
        return _ruling(answer["result"], None if is_final else options.get("threshold"))


def _context(check: Check, given: CheckInput) -> dict[str, Any]:
    variables = check.options.get("vars", {})
    return {
        "prompt": given.prompt,
        "vars": variables,
        "test": {"vars": variables},
        "config": check.options.get("config", {}),
        "messages": to_json(given.conversation),
        "tool_calls": to_json(given.reply.tool_calls),
        "duration_ms": round(given.reply.seconds * 1000),
    }


def _ruling(result: object, threshold: float | None) -> Ruling:
    if isinstance(result, bool):
        return Ruling(result)
    if isinstance(result, int | float):
        return Ruling(result > 0 if threshold is None else result >= threshold, f"it scored {result:g}")
    if isinstance(result, dict) and isinstance(passed := result.get("pass", result.get("pass_")), bool):
        score = result.get("score")
        is_low = threshold is not None and isinstance(score, int | float) and score < threshold
        return Ruling(passed and not is_low, as_text(result.get("reason", "")))
    return Ruling(False, f"it returned {as_text(result)[:200]}, and no boolean, score or result")


class PythonAssertion(_Assertion):
    # Isolated, so that no module that the subject wrote is imported in place of the standard library's.
    argv, suffixes = ("{python}", "-I", "-X", "utf8", "-c", _PYTHON_HOST), (".py",)
    holds_results_to_threshold = True
    imports = r"(?m)^\s*(?:from|import)\s+(\w+)"


class JavaScriptAssertion(_Assertion):
    argv, suffixes = ("node", "--input-type=commonjs", "-e", _JAVASCRIPT_HOST), (".js", ".cjs", ".mjs")
    program, holds_results_to_threshold = "node", False
    imports = r"""(?:require\(|from|import\(?)\s*["']\./([\w.-]+)["']"""

    def body(self, code: str) -> str:
        """In a line that starts by declaring, the last statement is the result."""
        if "\n" in code or not re.match(r"\s*(?:const|let|var)\s", code):
            return super().body(code)
        return code if re.search(r";\s*return\b[^;]*;?$", code) else f"return eval({json.dumps(code)})"


class _ExitFields(CheckFields):
    code: Count = 0
    any_code: bool = False
    stdout: Texts = Texts()
    stderr: Texts = Texts()
    files: Any = None
    timeout: Number = 60


class CommandExits(CheckType):
    """For tools such as a compiler, for which every other exit code is a failure and not a breakdown."""

    fields, runs_code = _ExitFields, True

    def parse(self, fields: _ExitFields, source: CaseFile) -> Check:
        if not fields.timeout:
            raise ValidationError(("timeout",), "it must be above 0")
        return fields.check(
            read_command(fields.value, "value"),
            code=None if fields.any_code else fields.code,
            stdout=[patterns.validated(it, "stdout") for it in fields.stdout],
            stderr=[patterns.validated(it, "stderr") for it in fields.stderr],
            files=to_json(source.files(fields.files, "files")),
            timeout=fields.timeout,
        )

    async def grade(self, check: Check, given: CheckInput) -> Ruling:
        from apex_refinery.engine.sandbox.launcher import Launch

        options = check.options
        scripts = {name: bytes_from_json(content) for name, content in options["files"].items()}
        files, executable = {**given.files, **scripts}, {*given.variant.executable, *scripts}
        launch = Launch(
            check.value, options["timeout"], given.text.encode(errors="replace"), files, executable
        )
        outcome = (await given.launcher.run(launch)).outcome
        printed = {"stdout": decode_output(outcome.stdout), "stderr": decode_output(outcome.stderr)}
        detail = f"exit {outcome.exit_code}: {(printed['stdout'] + printed['stderr']).strip()[-500:]}"
        # A shell exits with 127 for a program that is not installed, which says nothing of the subject.
        if outcome.exit_code == 127 != options["code"] and "./" not in printed["stderr"]:
            raise InfrastructureError(f"the check's command broke down ({detail})")
        matched = all(patterns.matches(it, text) for name, text in printed.items() for it in options[name])
        return Ruling(matched and options["code"] in (None, outcome.exit_code), detail)
