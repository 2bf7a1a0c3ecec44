// What agentctl's other modules share. An error in any of them would fail the agent's turn, so each
// goes through `quietly`. With no settings.json, as after `apply --remove`, they do nothing.
import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { deliveries } from "eve/events";

export const SCHEMA = 1;
const SEVERAL = "several";
const ANSWER_MS = 45_000;
const TURNS_KEPT = 20;

const place = (...parts) => path.join(os.homedir(), ".local/share/agentctl/eve", ...parts);
const folderName = (speaker) => createHash("sha256").update(speaker).digest("hex").slice(0, 32);
const fileName = (id) => id.replace(/[^\w-]/g, "_");
const said = new Set();

export async function quietly(work) {
  try {
    return await work();
  } catch (error) {
    const cause = String(error?.code ?? error?.message ?? error);
    if (!said.has(cause) && said.size < 100) console.warn(`[agentctl] ${error?.message ?? error}`);
    said.add(cause);
    return null;
  }
}

// Read each time, so that an agent which was built earlier follows `apply`.
export function readSettings() {
  if (!fs.existsSync(place("settings.json"))) return null;
  const settings = JSON.parse(fs.readFileSync(place("settings.json"), "utf8"));
  if (settings.schema !== SCHEMA) throw new Error("out of date; run `agentctl apply`, and build");
  return settings;
}

// An id is unique only for its authenticator and its issuer, which most ids start with. Anonymous
// callers and the app itself are no one person.
export function speakerOf(auth) {
  if (!auth || ["anonymous", "runtime"].includes(auth.principalType)) return null;
  const { authenticator, issuer, principalId } = auth;
  const isUnique = !issuer || principalId.startsWith(`${issuer}:`);
  return `${authenticator}${isUnique ? "" : `@${issuer}`}:${principalId}`;
}

function isAlone(ctx) {
  const { initiator, current, steeredBy } = ctx.session.auth;
  // A hook's continuation and the end of a sign-in have no sender.
  const isFirst = ({ principal, source }) =>
    (!principal && (source?.hook || source?.callback)) ||
    (principal?.id === initiator?.principalId &&
      principal?.type === initiator?.principalType &&
      principal?.issuer === initiator?.issuer);
  return (
    // It may run with a person's identity, and report to anyone.
    !ctx.session.schedule &&
    speakerOf(current) === speakerOf(initiator) &&
    !steeredBy?.length &&
    ctx.conversation?.space?.type !== "shared" &&
    ctx.conversation?.audience !== "public" &&
    deliveries(ctx.view).every(isFirst)
  );
}

// Where a session is logged: with its one speaker, until someone else takes part. A subagent's
// log lies beside its parent's. An empty `mark` says the same, and stays when logs are deleted.
export function logOf(ctx) {
  const { id, parent, auth } = ctx.session;
  const root = fileName(parent?.rootSessionId ?? id);
  const speaker = speakerOf(auth.initiator);
  const own = speaker ? folderName(speaker) : "nobody";
  const has = (folder) => fs.existsSync(place("speakers", folder, root));
  const isShared = !isAlone(ctx) || has(SEVERAL) || Boolean(parent && !has(own));
  const name = parent ? `${root}.${fileName(id)}.jsonl` : `${root}.jsonl`;
  const folder = isShared ? SEVERAL : own;
  return {
    mark: place("speakers", folder, root),
    file: place("sessions", folder, name),
    first: place("sessions", own, name),
    soleSpeaker: isShared ? null : speaker,
  };
}

export function append({ mark, file, first }, record) {
  if (!fs.existsSync(mark)) {
    fs.mkdirSync(path.dirname(mark), { recursive: true, mode: 0o700 });
    fs.writeFileSync(mark, "", { mode: 0o600 });
  }
  if (!fs.existsSync(file)) {
    fs.mkdirSync(path.dirname(file), { recursive: true, mode: 0o700 });
    fs.chmodSync(place(), 0o700);
    if (fs.existsSync(first)) fs.renameSync(first, file);
  }
  if (record) fs.appendFileSync(file, `${record}\n`, { mode: 0o600 });
}

// The settings, but only for a session that the owner has to themselves.
export function ownersSettings(ctx) {
  const settings = readSettings();
  return settings?.owner && logOf(ctx).soleSpeaker === settings.owner ? settings : null;
}

export function start({ words, env }, input, options) {
  const child = spawn(words[0], words.slice(1), { env: { ...process.env, ...env }, ...options });
  child.on("error", () => {});
  child.stdin?.on("error", () => {});
  child.stdin?.end(JSON.stringify(input));
  return child;
}

// agentctl checks the speaker again, against the ledger as it is by now.
export function ask(settings, what, input = {}) {
  return new Promise((resolve, reject) => {
    const request = { speaker: settings.owner, what, input };
    const options = { stdio: ["pipe", "pipe", "ignore"], timeout: ANSWER_MS, killSignal: "SIGKILL" };
    const child = start(settings.answers, request, options);
    const chunks = [];
    child.stdout?.on("data", (chunk) => chunks.push(chunk));
    child.on("error", reject);
    child.on("close", (status) => {
      const text = Buffer.concat(chunks).toString();
      if (status === 0) resolve(text);
      else reject(new Error(text.trim() || "agentctl gave no answer; run `agentctl doctor`"));
    });
  });
}

// Eve asks before each model call, and agentctl is asked once in a turn.
const lessonsByTurn = new Map();

export async function lessonsFor(ctx) {
  const settings = ownersSettings(ctx);
  if (!settings) return { skills: [], instructions: "" };
  const turn = `${ctx.session.id} ${ctx.turn?.id}`;
  if (!lessonsByTurn.has(turn)) lessonsByTurn.set(turn, ask(settings, "load").then(JSON.parse));
  if (lessonsByTurn.size > TURNS_KEPT) lessonsByTurn.delete(lessonsByTurn.keys().next().value);
  return lessonsByTurn.get(turn);
}
