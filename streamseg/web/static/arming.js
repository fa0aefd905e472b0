// The header's arming switch for all streams, with a popover that has a switch for each.
import { describeError, getJson, getStreamPath, postJson } from "streamseg/api.js";
import { createButton, createElement, createName, reconcileChildren } from "streamseg/dom.js";

/** A switch that posts the opposite of its displayed state to `path`. */
function createSwitch(path, ariaLabel, onChange) {
  const error = createElement("span.error", { role: "status" });
  let isPending = false;
  const toggleArming = async ({ detail: clickCount }) => {
    if (isPending || clickCount > 1) return;
    isPending = true;
    error.textContent = "";
    await postJson(path, { armed: button.ariaChecked !== "true" }).catch((failure) => {
      error.textContent = `Failed: ${describeError(failure)}.`;
    });
    await onChange();
    isPending = false;
  };
  const button = createButton("", toggleArming, { role: "switch", className: "arming-switch", ariaLabel });
  const setState = (isArmed, text = isArmed ? "Armed" : "Disarmed") => {
    button.ariaChecked = isArmed;
    if (button.textContent !== text) button.textContent = text;
  };
  return { button, error, setState };
}

export class ArmingControl {
  #requestCount = 0;
  #renderedRequestNumber = 0;
  #rows = new Map();
  #mainSwitch = createSwitch("api/arming", "Alerts of all cameras", () => this.#refresh());
  #list = createElement("div");
  #popover = createElement(
    "div.arming-popover",
    { popover: "auto" },
    createElement("p.quiet", {}, "A disarmed camera is still analysed, and alerts only for always_armed conditions."),
    this.#list,
  );
  node = createElement(
    "span.arming",
    { hidden: true },
    this.#mainSwitch.button,
    createButton("▾", null, { ariaLabel: "Arm each camera", popoverTargetElement: this.#popover }),
    this.#mainSwitch.error,
    this.#popover,
  );

  update() {
    this.#refresh();
  }

  async #refresh() {
    const requestNumber = ++this.#requestCount;
    // main.js reports an unreachable service.
    const arming = await getJson("api/arming").catch(() => null);
    if (!arming || requestNumber < this.#renderedRequestNumber) return;
    this.#renderedRequestNumber = requestNumber;
    const entries = Object.entries(arming.streams).sort(([a], [b]) => a.localeCompare(b, "en", { numeric: true }));
    const armedCount = entries.filter(([, isArmed]) => isArmed).length;
    const isMixed = armedCount > 0 && !arming.armed;
    this.#mainSwitch.setState(arming.armed, isMixed ? `${armedCount} of ${entries.length} armed` : undefined);
    reconcileChildren(
      this.#list,
      entries.map(([name, isArmed]) => this.#renderRow(name, isArmed)),
    );
    this.node.hidden = false;
  }

  #renderRow(name, isArmed) {
    if (!this.#rows.has(name)) {
      const { button, error, setState } = createSwitch(`${getStreamPath(name)}/arming`, `Alerts of ${name}`, () =>
        this.#refresh(),
      );
      this.#rows.set(name, { setState, node: createElement("div.arming-row", {}, createName(name), button, error) });
    }
    const row = this.#rows.get(name);
    row.setState(isArmed);
    return row.node;
  }
}
