// What a team would write with the `ai` package: node bulk.mjs INPUT OUTPUT
import { once } from 'node:events';
import { createReadStream, createWriteStream } from 'node:fs';
import { createRequire } from 'node:module';
import { pathToFileURL } from 'node:url';

const reference = createRequire(new URL('../tests/node/', import.meta.url)).resolve('ai');
const { convertToModelMessages } = await import(pathToFileURL(reference));
const output = createWriteStream(process.argv[3], { highWaterMark: 1 << 20 });

// Split by hand: readline is slower, and also splits at U+2028.
let rest = '';
for await (const piece of createReadStream(process.argv[2], { encoding: 'utf8' })) {
  const lines = (rest + piece).split('\n');
  rest = lines.pop();
  for (const line of lines) {
    const record = JSON.parse(line);
    record.messages = await convertToModelMessages(record.messages);
    if (!output.write(JSON.stringify(record) + '\n')) await once(output, 'drain');
  }
}
output.end();
