// Written by `agentctl apply`, which overwrites edits. `agentctl apply --remove` takes it out.
import { spawn } from "node:child_process";

const hook = AGENTCTL_HOOK;

export default function (pi) {
  pi.on("agent_end", (_event, ctx) => {
    // agentctl's own model calls are not turns, and a session with no file has nothing to review.
    if (process.env.AGENTCTL_REVIEW || !ctx.sessionManager.getSessionFile()) return;
    const turn = {
      session_id: ctx.sessionManager.getSessionId(),
      lane: (ctx.mode ? ctx.mode === "tui" : ctx.hasUI) ? "interactive" : "headless",
    };
    const child = spawn(hook.words[0], hook.words.slice(1), {
      detached: true,
      stdio: ["pipe", "ignore", "ignore"],
      env: { ...process.env, ...hook.env },
    });
    // pi must go on working once agentctl is uninstalled.
    child.on("error", () => {});
    child.stdin?.on("error", () => {});
    child.stdin?.end(JSON.stringify(turn));
    child.unref();
  });
}
