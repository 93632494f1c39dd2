import { useChat } from '@ai-sdk/react';
import {
  DefaultChatTransport,
  generateId,
  getToolName,
  isToolUIPart,
  lastAssistantMessageIsCompleteWithApprovalResponses,
} from 'ai';
import { useState } from 'react';
import { createRoot } from 'react-dom/client';
import './chat.css';

const id = new URLSearchParams(location.search).get('chat') ?? generateId();
history.replaceState(null, '', `?${new URLSearchParams({ chat: id })}`);
const url = `/api/chat/${encodeURIComponent(id)}`;
const load = async () => (await fetch(url)).json();

function Tool({ part, decide }) {
  const outcome = {
    'output-available': JSON.stringify(part.output),
    'output-error': part.errorText,
    'output-denied': 'Denied',
  }[part.state];
  return (
    <section className="tool">
      <code>
        {getToolName(part)}({JSON.stringify(part.input)})
      </code>
      {part.state === 'approval-requested' && decide && (
        <div>
          <button className="primary" onClick={() => decide({ id: part.approval.id, approved: true })}>
            Approve
          </button>
          <button onClick={() => decide({ id: part.approval.id, approved: false })}>Deny</button>
        </div>
      )}
      {outcome && <div>{outcome}</div>}
    </section>
  );
}

function Part({ part, decide }) {
  if (part.type === 'text' || part.type === 'reasoning') return <p className={part.type}>{part.text}</p>;
  return isToolUIPart(part) && <Tool part={part} decide={decide} />;
}

function Chat({ stored }) {
  const [input, setInput] = useState('');
  const [note, setNote] = useState('');
  const chat = useChat({
    id,
    messages: stored,
    resume: true,
    sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses,
    onData: part => part.type === 'data-status' && setNote(part.data),
    transport: new DefaultChatTransport({
      // The server has the history, so the last message is enough.
      prepareSendMessagesRequest: ({ messages, trigger, messageId }) => ({
        body: { id, message: messages.at(-1), trigger, messageId },
      }),
      async fetch(...request) {
        const response = await fetch(...request);
        if (response.status === 204) {
          // There is nothing to resume, perhaps because the reply ended since the history was loaded.
          const saved = await load();
          chat.setMessages(shown => (saved.length >= shown.length ? saved : shown));
        }
        return response;
      },
    }),
  });
  const busy = chat.status === 'submitted' || chat.status === 'streaming';

  function submit(event) {
    event.preventDefault();
    if (busy || !input.trim()) return;
    chat.sendMessage({ text: input });
    setInput('');
  }

  function stop(event) {
    event.preventDefault();
    chat.stop();
    // A resumable reply outlives its connection, so the server must be told.
    fetch(`${url}/stop`, { method: 'POST' });
  }

  return (
    <>
      <header>
        <h1>uimessage chat</h1>
        <a href="/">New chat</a>
      </header>
      <main>
        <div role="log" aria-busy={busy}>
          {chat.messages.length === 0 && (
            <p className="hint">Try “weather”, “email” or “count to 200”. Reload or stop at any moment.</p>
          )}
          {chat.messages.map((message, position) => (
            <article key={message.id} className={message.role}>
              {message.parts.map((part, index) => (
                <Part
                  key={index}
                  part={part}
                  decide={!busy && position === chat.messages.length - 1 && chat.addToolApprovalResponse}
                />
              ))}
            </article>
          ))}
          {busy && <p className="hint">{note}</p>}
          {chat.error && (
            <p role="alert">
              {chat.error.message} <button onClick={() => chat.regenerate()}>Retry</button>
            </p>
          )}
        </div>
      </main>
      <form onSubmit={submit}>
        <input aria-label="Message" autoFocus value={input} onChange={event => setInput(event.target.value)} />
        {busy ? (
          <button type="button" onClick={stop}>
            Stop
          </button>
        ) : (
          <button className="primary">Send</button>
        )}
      </form>
    </>
  );
}

createRoot(document.getElementById('root')).render(<Chat stored={await load()} />);
