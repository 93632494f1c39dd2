// Holds chats with the real AI SDK 4 and prints, one chat a line, each way in which it stores them,
// beside its own conversion of each for a model.
import { callChatApi } from '@ai-sdk/ui-utils';
import * as ai from 'ai4';

const text = textDelta => ({ type: 'text-delta', textDelta });
const call = id => ({ type: 'tool-call', toolCallType: 'function', toolCallId: id, toolName: 'stock', args: `{"sku":"${id}"}` });
const thought = [
  { type: 'reasoning', textDelta: 'Look it up.' },
  { type: 'reasoning-signature', signature: 'c2ln' },
  { type: 'redacted-reasoning', data: 'c2VjcmV0' },
];
const source = { type: 'source', source: { sourceType: 'url', id: 's1', url: 'https://example.com/a', title: 'A' } };
const picture = { type: 'file', mimeType: 'image/png', data: 'aGk=' };

// Each script is the steps of one reply.
const scripts = [
  [[text('Hel'), text('lo'), picture]],
  [[...thought, text('Four.')]],
  [[call('a')], [text('Four.')]],
  [[text('One moment.'), call('a'), call('b')], [call('c')], [source, text('Four.')]],
  [[...thought, call('a')], [text('Four.')]],
];

function answer(script, messages) {
  const steps = script.values();
  async function doStream() {
    const parts = steps.next().value;
    const finishReason = parts.some(part => part.type === 'tool-call') ? 'tool-calls' : 'stop';
    const finish = { type: 'finish', finishReason, usage: { promptTokens: 1, completionTokens: 1 } };
    return { stream: ReadableStream.from([...parts, finish]), rawCall: { rawPrompt: null, rawSettings: {} } };
  }
  const stock = { parameters: ai.jsonSchema({ type: 'object' }), execute: async ({ sku }) => ({ sku, left: 4 }) };
  const model = { specificationVersion: 'v1', provider: 'script', modelId: 'script', doStream };
  return ai.streamText({ model, messages, tools: { stock }, maxSteps: script.length });
}

const attachment = { name: 'a.png', contentType: 'image/png', url: 'data:image/png;base64,aGk=' };
const question = ai.appendClientMessage({
  messages: [{ id: 's', role: 'system', content: 'Be brief.' }],
  message: { id: 'u', role: 'user', content: 'In stock?', experimental_attachments: [attachment] },
});
const thanks = { id: 'v', role: 'user', content: 'Thanks', parts: [{ type: 'text', text: 'Thanks' }] };
const without = (reply, keep) => ({ ...reply, parts: keep && reply.parts.filter(keep) });

for (const script of scripts) {
  const result = answer(script, question);
  let inBrowser;
  await callChatApi({
    fetch: async () => result.toDataStreamResponse({ sendReasoning: true, sendSources: true }),
    generateId: ai.generateId,
    onUpdate() {},
    onFinish: message => (inBrowser = message),
  });
  const onServer = ai.appendResponseMessages({ messages: question, responseMessages: (await result.response).messages }).at(-1);
  // Earlier releases stored no step-start, or no parts at all.
  const early = [without(inBrowser, part => part.type !== 'step-start'), { ...without(inBrowser), reasoning: undefined }];
  for (const reply of [inBrowser, onServer, ...early]) {
    const messages = [...question, reply, thanks];
    console.log(JSON.stringify({ messages, core: ai.convertToCoreMessages(messages) }, bytesAsBase64));
  }
}

function bytesAsBase64(_, value) {
  return value instanceof Uint8Array ? Buffer.from(value).toString('base64') : value;
}
