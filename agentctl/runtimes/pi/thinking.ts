// Written by `agentctl apply`, which overwrites edits. `agentctl apply --remove` takes it out.
import { execFile } from "node:child_process";

const hooks = AGENTCTL_HOOKS;

// Gives a message for the model, or nothing. pi must go on working once agentctl is uninstalled.
function fire(event, ctx, text = "") {
  const hook = hooks[event];
  if (!hook || process.env.AGENTCTL_REVIEW) return;
  const input = JSON.stringify({ session_id: ctx.sessionManager.getSessionId(), text });
  const options = { env: { ...process.env, ...hook.env }, timeout: 10_000 };
  return new Promise((resolve) => {
    const child = execFile(hook.words[0], hook.words.slice(1), options, (_error, printed) => {
      try {
        resolve({ customType: "agentctl-think", content: JSON.parse(printed), display: false });
      } catch {
        resolve(undefined);
      }
    });
    child.stdin?.on("error", () => {});
    child.stdin?.end(input);
  });
}

export default function (pi) {
  pi.on("before_agent_start", async (event, ctx) => {
    const message = await fire("before_agent_start", ctx, event.prompt);
    return message && { message };
  });
  pi.on("tool_result", async (event, ctx) => {
    if (!event.isError) return;
    const error = event.content.map((block) => block.text ?? "").join("\n");
    const message = await fire("tool_result", ctx, error);
    // A message of its own: added to the result, it would later be read as the tool's words.
    if (message) pi.sendMessage(message, { deliverAs: "steer" });
  });
  for (const name of ["agent_end", "session_shutdown"]) {
    pi.on(name, async (_event, ctx) => void (await fire(name, ctx)));
  }
}
