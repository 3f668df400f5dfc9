const literal = (text) => text.replace(/[\\^$.+?()[\]{}|]/g, "\\$&");
const withoutOuterStars = (glob) => glob.replace(/^\*|\*$/g, "");
const GUARDED = RULES.commands.map(
  (glob) => new RegExp(withoutOuterStars(glob).split("*").map(literal).join(".*")),
);

// What to show a person, if this tool call needs one.
function needsAPerson({ toolName, input }) {
  if (toolName === "edit" || toolName === "write") {
    const name = String(input.path).split(/[\\/@]/).pop().toLowerCase();
    return name === RULES.settings && `${toolName} ${input.path}`;
  }
  if (toolName !== "bash" && toolName !== "powershell") return false;
  const unquoted = String(input.command).replace(/["']|\\\n/g, "").replace(/\s+/g, " ");
  return GUARDED.some((pattern) => pattern.test(unquoted)) && input.command;
}

export default function (pi) {
  // Windows forbids a colon in a file's name, so the templates are called apex-NAME.
  pi.on("input", ({ text }) =>
    text.startsWith("/apex:")
      ? { action: "transform", text: text.replace(":", "-") }
      : { action: "continue" },
  );

  pi.on("tool_call", async (event, context) => {
    const action = needsAPerson(event);
    if (!action || (context.hasUI && (await context.ui.confirm(RULES.reason, action)))) return undefined;
    return { block: true, reason: `${RULES.reason} Nobody has agreed, so it was not done.` };
  });
}
