// Written by `agentctl apply`, which overwrites edits. `agentctl apply --remove` takes it out.
import { spawn } from "node:child_process";
import fs from "node:fs";
import path from "node:path";

const hook = AGENTCTL_HOOK;

AGENTCTL_OTHER_PROJECTS

export default function (pi) {
  pi.on("before_agent_start", (event, ctx) => {
    const here = projectOf(ctx.cwd);
    // Changing the parts leaves other extensions free to change theirs.
    const parts = event.systemPromptOptions ?? {};
    parts.skills &&= parts.skills.filter((skill) => !isForAnother(skill.description, here));
    parts.contextFiles &&= parts.contextFiles.map((file) => ({
      ...file,
      content: withoutOtherProjects(file.content, here),
    }));
    // Old versions have built the prompt by now.
    const systemPrompt = withoutOtherProjects(event.systemPrompt, here);
    if (systemPrompt !== event.systemPrompt) return { systemPrompt };
  });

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
