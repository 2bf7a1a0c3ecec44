// Logs each session for agentctl, and counts the owner's turns.
import { delivery } from "eve/events";
import { defineHook } from "eve/hooks";
import { append, logOf, quietly, readSettings, SCHEMA, speakerOf, start } from "../lib/agentctl";

const MAX_CHARS = 1 << 20;
const MAX_LINE_CHARS = 4 * MAX_CHARS;

const texts = (parts) => parts?.filter((it) => it.kind === "text").map((it) => it.text) ?? [];

// By Eve's event, the fields of its record.
const RECORDS = {
  "delivery.consumed": ({ deliveryId, parts }, view) => ({
    type: delivery(view, deliveryId)?.source?.hook ? "continuation" : "prompt",
    text: texts(parts).join("\n"),
  }),
  "content.completed": ({ kind, value }) =>
    ["text", "reasoning", "result"].includes(kind) && {
      type: kind === "reasoning" ? "thinking" : "reply",
      text: typeof value === "string" ? value : JSON.stringify(value),
    },
  "call.requested": ({ callId, capability, input }) => ({
    type: "call",
    call: callId,
    tool: capability.kind === "skill" ? "eve__skill" : capability.name,
    skill: capability.kind === "skill" ? capability.name : undefined,
    input,
  }),
  "call.settled": ({ callId, outcome, output, error, cause }) => ({
    type: "result",
    call: callId,
    outcome,
    output: output ?? error?.message,
    refused: outcome === "rejected" ? (cause?.interactionId ? "user" : "rule") : undefined,
  }),
  "model.started": ({ modelId }) => ({ type: "model", model: modelId }),
  "model.settled": ({ error }) => error && { type: "error", text: error.message },
  "usage.recorded": ({ kind, usage }) => kind === "model" && { type: "usage", usage },
};

function bounded(_key, value) {
  if (typeof value !== "string") return value;
  const more = value.length - MAX_CHARS;
  return (more > 0 ? `${value.slice(0, MAX_CHARS)}[${more} more characters]` : value).toWellFormed();
}

// Many short texts can be as large as one long one.
function lineOf(record) {
  const line = JSON.stringify(record, bounded);
  if (line.length <= MAX_LINE_CHARS) return line;
  const [input, output] = [record.input, record.output].map((it) => JSON.stringify(it));
  return JSON.stringify({ ...record, input, output }, bounded);
}

function laneOf({ parent, schedule, auth }, owner) {
  if (parent) return "subagent";
  if (schedule) return "cron";
  // To Eve, whoever logs in with a JWT is a service. The owner is a person.
  if (owner && speakerOf(auth.initiator) === owner) return "interactive";
  return { runtime: "cron", service: "headless" }[auth.initiator?.principalType] ?? "interactive";
}

function log(event, ctx) {
  const settings = readSettings();
  if (!settings) return;
  const { session, position } = ctx;
  const fields = RECORDS[event.type]?.(event.data, ctx.view);
  const record = fields && {
    schema: SCHEMA,
    id: `${session.id.slice(-8)}.${position.line}.${position.index}`,
    time: ctx.now.toISOString(),
    cwd: settings.project,
    lane: laneOf(session, settings.owner),
    speaker: speakerOf(session.auth.current),
    ...fields,
  };
  const where = logOf(ctx);
  // Any event may be the first sign of a second person.
  append(where, record && lineOf(record));
  const isOwners = settings.owner && where.soleSpeaker === settings.owner;
  if (event.type === "turn.settled" && isOwners && !session.parent) {
    const options = { detached: true, stdio: ["pipe", "ignore", "ignore"] };
    start(settings.hook, { session_id: session.id }, options).unref();
  }
}

export default defineHook({
  events: {
    async "*"(event, ctx) {
      await quietly(() => log(event, ctx));
    },
  },
});
