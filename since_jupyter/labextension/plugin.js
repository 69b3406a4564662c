// The JupyterLab and Notebook 7 side of since_jupyter/_plugin.py, which describes the messages.
// It needs no build: it is its own module federation container, and borrows the page's packages.
// It is not under static/, which browsers are told to cache for a year.
(() => {
  "use strict";

  const NAME = "since-jupyter";
  const COMM = "since-jupyter-1"; // Both the target and the id. The number is the protocol's.
  const LOADS = /^\s*%(?:re)?load_ext\s+since/m;
  const TYPING_PAUSE = 400; // Milliseconds.

  const STYLE = `
    .jp-Notebook .jp-Cell[data-since-stale] {
      background-image: linear-gradient(#d9690f, #d9690f) !important; background-repeat: no-repeat !important;
      background-position: 15px 5px !important; background-size: 3px calc(100% - 10px) !important;
    }
    .jp-Cell[data-since-stale]::after {
      content: attr(data-since-stale); display: block; margin: 2px 0 0 13px;
      padding: 3px 8px 3px calc(var(--jp-cell-prompt-width) - 5px);
      background: linear-gradient(to right, rgba(217, 105, 15, 0.16), transparent 70%);
      color: var(--jp-ui-font-color1); font: 12px/16px var(--jp-ui-font-family); overflow-wrap: anywhere;
    }
    @media (max-width: 760px) { .jp-Cell[data-since-stale]::after { padding-left: 8px; } }
    .jp-Notebook [data-since-cell] { cursor: pointer; }
    .jp-Notebook [data-since-cell]:hover, .jp-Notebook [data-since-cell]:focus-visible {
      text-decoration: underline;
    }`;

  let sent = 0;

  /** One open document and its kernel. Several panels may show the document. */
  class Link {
    constructor(context, actions) {
      this.context = context;
      this.actions = actions;
      this.panels = new Set();
      this.marks = {};
      this.loaded = false; // The kernel has the extension.
      this.last = null;
      this.timer = null;
      this.running = false;
      const session = context.sessionContext;
      session.kernelChanged.connect((_, change) => this.follow(change.oldValue));
      session.statusChanged.connect((_, status) => this.onStatus(status));
      session.iopubMessage.connect((_, message) => this.onOutput(message));
      context.pathChanged.connect(() => this.tell());
      context.model.sharedModel.changed.connect((_, change) => change.cellsChange && this.onCells());
      context.model.contentChanged.connect(() => this.tellSoon());
      context.ready.then(() => this.follow(null));
    }

    get kernel() {
      return this.context.sessionContext.session?.kernel;
    }

    get cells() {
      return [...this.context.model.cells];
    }

    add(panel) {
      this.panels.add(panel);
      panel.disposed.connect(() => this.panels.delete(panel));
      for (const type of ["click", "keydown"]) {
        // Before the notebook's own handlers, which would select the cell that holds the link.
        panel.node.addEventListener(type, (event) => this.onLink(panel, event), true);
      }
      this.draw();
    }

    follow(previous) {
      if (previous) {
        previous.anyMessage.disconnect(this.onRequest, this);
        this.lose();
      }
      this.kernel?.anyMessage.connect(this.onRequest, this);
      this.find();
    }

    /** The extension may be there after a page reload or from IPython's settings, or have failed to load. */
    async find() {
      const kernel = this.kernel;
      const reply = await kernel?.requestCommInfo({ target_name: COMM }).catch(() => null);
      if (!reply || kernel !== this.kernel) return;
      if (!reply.content.comms?.[COMM]) this.loaded = false;
      else if (!this.loaded) this.greet();
    }

    greet() {
      this.loaded = true;
      this.tell(true);
    }

    /** What the old kernel drew can no longer be kept up. */
    lose() {
      this.loaded = false;
      this.marks = {};
      this.draw();
      for (const panel of this.panels) {
        for (const cell of panel.content.widgets) {
          cell.node.querySelectorAll(".since-live").forEach((node) => node.classList.add("since-gone"));
        }
      }
    }

    onStatus(status) {
      if (["restarting", "autorestarting", "dead"].includes(status)) {
        this.lose();
        this.restarted = true;
      } else if (status === "idle") {
        if (this.restarted) this.find();
        this.restarted = false;
        if (this.waiting) this.tellSoon();
      }
    }

    /** Sent right behind the cell that loads the extension, a greeting is ahead of the rest of a Run All. */
    onRequest(_, { msg, direction }) {
      if (direction !== "send" || msg.header.msg_type !== "execute_request") return;
      const { code } = msg.content;
      if (LOADS.test(code)) this.greet();
      if (code.includes("since") && (!this.loaded || code.includes("load_ext"))) this.find();
    }

    onCells() {
      // A change of type is a removal and an insertion, and the cell is not gone between them.
      queueMicrotask(() => {
        this.tell();
        this.draw();
      });
    }

    tellSoon() {
      clearTimeout(this.timer);
      this.timer = setTimeout(() => {
        this.waiting = this.kernel?.status === "busy"; // Else copies would pile up behind a long cell.
        if (!this.waiting) this.tell();
      }, TYPING_PAUSE);
    }

    tell(hello = false) {
      if (!this.loaded || this.context.isDisposed) return;
      const cells = this.cells.map((cell) => [
        cell.id,
        cell.type,
        cell.executionCount ?? null,
        cell.type === "code" ? cell.sharedModel.getSource() : "",
        Boolean(cell.outputs?.length),
      ]);
      const screen = { path: this.context.localPath, cells };
      const text = JSON.stringify(screen);
      if (hello || text !== this.last) this.send({ ...screen, hello });
      this.last = text;
    }

    /** Not through a Comm object, which may use a subshell and so overtake the cells that are queued. */
    send(data) {
      const kernel = this.kernel;
      if (!kernel || kernel.isDisposed || kernel.status === "dead") return;
      const header = {
        msg_id: `${kernel.clientId}-since-${++sent}`,
        msg_type: "comm_msg",
        session: kernel.clientId,
        username: kernel.username,
        date: new Date().toISOString(),
        version: "5.3",
      };
      const content = { comm_id: COMM, data };
      const message = { channel: "shell", header, parent_header: {}, metadata: {}, buffers: [], content };
      kernel.sendShellMessage(message, false, true).done.catch(() => {});
    }

    onOutput({ header, content }) {
      if (header.msg_type === "update_display_data" && content.metadata?.since) {
        this.update(content);
      } else if (header.msg_type === "comm_msg" && content.comm_id === COMM) {
        const { marks, run, client } = content.data;
        if (marks) {
          this.marks = marks;
          this.draw();
        }
        if (run && client === this.kernel?.clientId) this.run(run);
      }
    }

    /** A reloaded page has forgotten which output a display id names. */
    update({ data, metadata }) {
      for (const { outputs } of this.cells) {
        for (let index = 0; index < (outputs?.length ?? 0); index++) {
          const output = outputs.get(index);
          if (output.metadata.since === metadata.since && JSON.stringify(output.data) !== JSON.stringify(data)) {
            outputs.set(index, { output_type: "display_data", data, metadata });
          }
        }
      }
    }

    draw() {
      for (const panel of this.panels) {
        for (const { node, model } of panel.content.widgets) {
          const reason = model?.type === "code" && Object.hasOwn(this.marks, model.id) && this.marks[model.id];
          if (!reason) node.removeAttribute("data-since-stale");
          else if (node.dataset.sinceStale !== reason) node.dataset.sinceStale = reason;
        }
      }
    }

    onLink(panel, event) {
      const id = event.target.closest?.("[data-since-cell]")?.dataset.sinceCell;
      if (id === undefined || (event.type === "keydown" && event.key !== "Enter")) return;
      const notebook = panel.content;
      const index = notebook.widgets.findIndex((cell) => cell.model.id === id);
      if (index < 0) return;
      event.preventDefault();
      event.stopPropagation();
      notebook.deselectAll();
      notebook.activeCellIndex = index; // This also opens a collapsed section.
      notebook.scrollToItem(index, "center").catch(() => {});
    }

    /** One at a time, so that a failure leaves the later outputs as they were. */
    async run(ids) {
      if (this.running) return;
      this.running = true;
      const kernel = this.kernel;
      let stopped = null;
      for (const id of ids) {
        const [panel] = this.panels;
        const cell = panel?.content.widgets.find((each) => each.model.id === id);
        let succeeded = false;
        if (cell?.model.type === "code" && this.loaded && kernel === this.kernel) {
          const session = this.context.sessionContext;
          succeeded = await this.actions.runCells(panel.content, [cell], session).catch(() => false);
        }
        if (!succeeded) {
          stopped = id;
          break;
        }
      }
      this.running = false;
      this.tell();
      if (this.loaded) this.send({ ran: true, stopped });
    }
  }

  function plugin({ INotebookTracker, NotebookActions }) {
    return {
      id: `${NAME}:plugin`,
      description: "Tells the kernel which cells are on screen, marks stale ones, and runs them in place.",
      autoStart: true,
      requires: [INotebookTracker],
      activate(_, tracker) {
        document.head.append(Object.assign(document.createElement("style"), { textContent: STYLE }));
        const links = new WeakMap();
        const add = (panel) => {
          if (!links.has(panel.context)) links.set(panel.context, new Link(panel.context, NotebookActions));
          links.get(panel.context).add(panel);
        };
        tracker.forEach(add);
        tracker.widgetAdded.connect((_, panel) => add(panel));
      },
    };
  }

  let shared;
  (window._JUPYTERLAB ??= {})[NAME] = {
    init(scope) {
      shared = scope;
    },
    async get() {
      const versions = Object.values(shared["@jupyterlab/notebook"]);
      const factory = await (versions.find((version) => version.loaded) ?? versions[0]).get();
      return () => ({ __esModule: true, default: plugin(factory()) });
    },
  };
})();
