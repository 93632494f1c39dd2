// Does jobs with the npm package. Each line of input names one; the line of output says that it is done,
// and holds its result if the line ended in "?".
import { readFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { createOpenAI } from '@ai-sdk/openai';
import * as ai from 'ai';

const work = JSON.parse(readFileSync(process.argv[2]));
const [answer, toolCall, completion] = [work.answer, work.toolCall, work.completion].map(text => Buffer.from(text));
const chats = work.chats.map(text => Buffer.from(text));
const onEnd = () => {};

async function sent(stream) {
  const pieces = await Array.fromAsync(ai.createUIMessageStreamResponse({ stream }).body);
  return () => [Buffer.concat(pieces).toString()];
}

function write(paced) {
  async function execute({ writer }) {
    writer.write({ type: 'text-start', id: '0' });
    for (const delta of work.tokens) {
      if (paced) await new Promise(resolve => setImmediate(resolve));
      writer.write({ type: 'text-delta', id: '0', delta });
    }
    writer.write({ type: 'text-end', id: '0' });
  }
  return sent(ai.createUIMessageStream({ execute, onEnd }));
}

async function assemble(bytes) {
  let message;
  const chunks = new ai.DefaultChatTransport().processResponseStream(new Response(bytes).body);
  const options = { execute: ({ writer }) => writer.merge(chunks), onEnd: end => (message = end.responseMessage) };
  await ai.createUIMessageStream(options).pipeTo(new WritableStream());
  return () => message;
}

async function eachChat(handle) {
  let result;
  for (const body of chats) result = await handle(JSON.parse(body).messages);
  return () => (Buffer.isBuffer(result) ? result.toString() : result);
}

const jobs = {
  write: () => write(false),
  paced: async () => (await Promise.all(Array.from({ length: work.streams }, () => write(true))))[0],
  assemble: () => assemble(answer),
  tool_input: () => assemble(toolCall),
  convert_json: () => eachChat(async messages => Buffer.from(JSON.stringify(await ai.convertToModelMessages(messages)))),
  convert: () => eachChat(messages => ai.convertToModelMessages(messages)),
  validate: () => eachChat(messages => ai.validateUIMessages({ messages })),
  provider() {
    const openai = createOpenAI({ apiKey: 'unused', baseURL: 'http://127.0.0.1', fetch: async () => new Response(completion) });
    return sent(ai.toUIMessageStream({ stream: ai.streamText({ model: openai.chat('m'), prompt: '?' }).stream, onEnd }));
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const result = await jobs[line.replace('?', '')]();
  console.log(JSON.stringify(line.endsWith('?') ? result() : null));
}
