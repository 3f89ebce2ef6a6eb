// The user interface of the MUSHRA test. The server tracks the progress of each listener; the
// browser stores only its session ID and the unsubmitted answer, in localStorage.
// Slot 0 is the open reference, and slot n is the version behind slider n.

import { Player } from "./player.js";
import { bindSliderInput } from "./slider.js";

const RATING_SCALES = {
  quality: {
    title: "Overall quality",
    question: "How good is each version, compared with the original?",
    labels: ["Excellent", "Good", "Fair", "Poor", "Bad"],
  },
  reverberation: {
    title: "Reverberation",
    question: "How free of reverberation is each version? Ignore other faults.",
    labels: ["Not reverberant", "Slightly", "Moderately", "Very", "Extremely reverberant"],
  },
};
const SECTION_IDS = ["welcome-form", "rating-page", "resume-page", "completion-page"];
const HTTP_CONFLICT = 409;
const HTTP_UNPROCESSABLE_CONTENT = 422;
const REFERENCE_SLOT = 0;
const INITIAL_RATING = 50;
const COARSE_RATING_STEP = 5;
const FINE_RATING_STEP = 1;
const MIN_LOOP_PERCENT = 10;
const POSITION_UPDATE_INTERVAL_MS = 50;

const getElement = (id) => document.getElementById(id);
const commentInput = getElement("comment");
const loopCheckbox = getElement("loop-checkbox");
const loopStartInput = getElement("loop-start");
const loopEndInput = getElement("loop-end");
const playButton = getElement("play-button");
const referenceButton = getElement("original-button");
const resumeButton = getElement("resume-button");
const startButton = getElement("start-button");
const submitButton = getElement("submit-button");

const player = new Player();
let listener;
let sessionId;
let pageState; // See PageState in server.py.
let pendingAnswer; // { ratings, wasPlayed, comment }; the arrays have an entry for each slider.
let sliderColumns = [];
let isAnswerLocked = false; // True once the answer is sent, since the server may have saved it.

/** Sends a GET request, or a POST request if there is a `body`. Throws unless it succeeds. */
async function sendRequest(endpoint, query, body) {
  const options = body && {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  };
  const url = `api/${endpoint}?${new URLSearchParams(query)}`;
  const response = await fetch(url, options).catch(() => {
    throw new Error("The server doesn't answer. Nothing is lost: try again when it is back.");
  });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  const message =
    typeof detail === "string" ? detail : "The server refused that. Check what you typed.";
  throw Object.assign(new Error(message), { status: response.status });
}

async function downloadAudio(page, slot) {
  const response = await sendRequest("audio", { listener, page, slot });
  return response.arrayBuffer();
}

/** Runs the async function `action`, and displays its error. No other can start until it ends. */
async function runAction(action) {
  getElement("error-message").textContent = "";
  startButton.disabled = submitButton.disabled = resumeButton.disabled = true;
  try {
    await action();
  } catch (error) {
    getElement("error-message").textContent = error.message;
  }
  startButton.disabled = submitButton.disabled = resumeButton.disabled = false;
  resumeButton.focus(); // It has no effect while the button is hidden.
}

function getStorageKey() {
  return `${pageState.token}/${pageState.page}`;
}

// The stored key of `wasPlayed` is "heard", so that a session can span an upgrade.
function loadPendingAnswer() {
  const stored = JSON.parse(localStorage.getItem(getStorageKey()));
  return {
    ratings: stored?.ratings ?? Array(pageState.count).fill(null),
    wasPlayed: stored?.heard ?? Array(pageState.count).fill(false),
    comment: stored?.comment ?? "",
  };
}

function storePendingAnswer() {
  const { ratings, wasPlayed, comment } = pendingAnswer;
  localStorage.setItem(getStorageKey(), JSON.stringify({ ratings, heard: wasPlayed, comment }));
}

function showSection(visibleId) {
  for (const id of SECTION_IDS) getElement(id).hidden = id !== visibleId;
  submitButton.hidden = visibleId !== "rating-page";
}

function showResumePage(statusText) {
  player.stop();
  getElement("resume-status").textContent = statusText;
  showSection("resume-page");
}

async function openPage(nextState) {
  player.stop();
  if (nextState.page === nextState.pages) {
    showSection("completion-page");
    return;
  }
  const slots = [...Array(nextState.count + 1).keys()];
  const files = await Promise.all(slots.map((slot) => downloadAudio(nextState.page, slot)));
  await player.loadFiles(files);
  pageState = nextState;
  pendingAnswer = loadPendingAnswer();
  isAnswerLocked = false;
  renderPageText();
  sliderColumns.forEach((column) => column.remove());
  sliderColumns = slots.slice(1).map(appendSliderColumn);
  loopStartInput.value = 0;
  loopEndInput.value = 100;
  applyLoopControls();
  showSection("rating-page");
  document.activeElement.blur();
  scrollTo(0, 0);
}

function renderPageText() {
  const scale = RATING_SCALES[pageState.scale];
  getElement("listener-label").textContent = listener;
  getElement("page-counter").textContent = `page ${pageState.page + 1} of ${pageState.pages}`;
  getElement("scale-title").textContent = scale.title;
  getElement("scale-question").textContent =
    `${scale.question} One version is the original itself, and deserves 100.`;
  getElement("scale-labels").replaceChildren(...scale.labels.map(createScaleLabel));
  getElement("training-notice").hidden = !pageState.training;
  commentInput.value = pendingAnswer.comment;
}

function createScaleLabel(text) {
  const label = document.createElement("div");
  label.textContent = text;
  return label;
}

function appendSliderColumn(slot) {
  const column = getElement("slider-template").content.firstElementChild.cloneNode(true);
  const slider = column.querySelector("input");
  slider.ariaLabel = `Rating of version ${slot}`;
  bindSliderInput(slider, {
    onSelect: () => selectSlot(slot),
    onChange: (rating) => setRating(slot, rating),
  });
  const button = column.querySelector("button");
  button.textContent = slot;
  button.onclick = () => selectSlot(slot, button);
  return getElement("slider-panel").appendChild(column);
}

function playSlot(slot) {
  if (slot !== REFERENCE_SLOT) pendingAnswer.wasPlayed[slot - 1] = true;
  player.play(slot);
}

/** Plays `slot`, and moves the focus to `control`, which is by default the slot's slider. */
function selectSlot(slot, control = sliderColumns[slot - 1]?.querySelector("input")) {
  document.activeElement.blur();
  control?.focus({ preventScroll: true }); // Scrolling would move a slider under the pointer.
  playSlot(slot);
}

/** Returns the slot that keys apply to: the one with the focus, or else the selected one. */
function getActiveSlot() {
  if (document.activeElement === referenceButton) return REFERENCE_SLOT;
  const index = sliderColumns.findIndex((column) => column.contains(document.activeElement));
  return index >= 0 ? index + 1 : player.selectedSlot;
}

function togglePlayback(slot) {
  if (player.isPlaying && player.selectedSlot === slot) player.stop();
  else playSlot(slot);
}

function setRating(slot, rating) {
  if (isAnswerLocked) return;
  pendingAnswer.ratings[slot - 1] = Math.min(Math.max(rating, 0), 100);
  handleStateChange();
}

function adjustRating(slot, step) {
  if (slot === REFERENCE_SLOT) return;
  if (slot !== player.selectedSlot) playSlot(slot);
  setRating(slot, (pendingAnswer.ratings[slot - 1] ?? INITIAL_RATING) + step);
}

function handleStateChange() {
  if (!pendingAnswer) return;
  storePendingAnswer();
  renderControls();
}

function renderControls() {
  const isAudible = (slot) => player.isPlaying && player.selectedSlot === slot;
  sliderColumns.forEach((column, index) => {
    const [output, slider, button] = column.children;
    const rating = pendingAnswer.ratings[index];
    output.textContent = rating ?? "–";
    slider.value = rating ?? INITIAL_RATING;
    slider.disabled = isAnswerLocked;
    slider.classList.toggle("unrated", rating === null);
    button.ariaPressed = isAudible(index + 1);
  });
  commentInput.disabled = isAnswerLocked;
  referenceButton.ariaPressed = isAudible(REFERENCE_SLOT);
  playButton.textContent = player.isPlaying ? "Stop" : "Play";
}

function applyLoopControls() {
  const startPercent = Math.min(loopStartInput.valueAsNumber, 100 - MIN_LOOP_PERCENT);
  const endPercent = Math.max(loopEndInput.valueAsNumber, startPercent + MIN_LOOP_PERCENT);
  loopStartInput.value = startPercent;
  loopEndInput.value = endPercent;
  player.setLoop({
    isEnabled: loopCheckbox.checked,
    start: startPercent / 100,
    end: endPercent / 100,
  });
}

async function submitAnswer() {
  const { ratings, wasPlayed, comment } = pendingAnswer;
  const incompleteSlots = [...ratings.keys()]
    .filter((index) => ratings[index] === null || !wasPlayed[index])
    .map((index) => index + 1);
  if (incompleteSlots.length > 0) {
    throw new Error(
      `Hear and rate every version first. Still to do: ${incompleteSlots.join(", ")}.`,
    );
  }
  const { token, page } = pageState;
  const answer = { listener, token, session_id: sessionId, page, ratings, comment };
  setAnswerLocked(true);
  const response = await sendRequest("answer", {}, answer).catch((error) => {
    // After any other error the answer stays locked, so that a retry is idempotent.
    if (error.status === HTTP_UNPROCESSABLE_CONTENT) setAnswerLocked(false);
    if (error.status === HTTP_CONFLICT) showResumePage("");
    throw error;
  });
  try {
    await openPage(await response.json());
  } catch (error) {
    showResumePage(`Page ${page + 1} is saved.`);
    throw error;
  }
}

function setAnswerLocked(isLocked) {
  isAnswerLocked = isLocked;
  renderControls();
}

/** Returns whether `key` has its default action on the focused element `target`. */
function isNativeKey(key, target) {
  if (target === commentInput) return key !== "Enter";
  if (target === loopStartInput || target === loopEndInput) return true;
  if (key === "Enter") return target === loopCheckbox || target.matches("button");
  return key === " " && [loopCheckbox, playButton, submitButton].includes(target);
}

function handleKeyDown(event) {
  if (getElement("rating-page").hidden || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.isComposing || isNativeKey(event.key, event.target)) return;
  const activeSlot = getActiveSlot();
  const ratingStep = event.shiftKey ? FINE_RATING_STEP : COARSE_RATING_STEP;
  const actions = {
    " ": () => togglePlayback(activeSlot),
    l: () => loopCheckbox.click(),
    enter: () => submitButton.click(),
    arrowup: () => adjustRating(activeSlot, ratingStep),
    arrowdown: () => adjustRating(activeSlot, -ratingStep),
    arrowleft: () => selectSlot(Math.max(activeSlot - 1, REFERENCE_SLOT)),
    arrowright: () => selectSlot(Math.min(activeSlot + 1, pageState.count)),
  };
  for (let slot = 0; slot <= pageState.count; slot++) actions[slot] = () => selectSlot(slot);
  const action = actions[event.key.toLowerCase()];
  if (!action) return;
  event.preventDefault();
  action();
}

/** Returns the session's ID, or null if the name is in use. See SessionRequest in server.py. */
async function requestSessionId(request) {
  const response = await sendRequest("session", {}, request);
  return (await response.json()).session_id;
}

/**
 * Starts or resumes the test as `name`. A name in use needs confirmation, unless
 * `useStoredSession` is set and this browser has the name's active session.
 */
async function startSession(name, { useStoredSession }) {
  const nextState = await (await sendRequest("page", { listener: name })).json();
  const storageKey = `${nextState.token}/session`;
  const storedId = useStoredSession ? localStorage.getItem(storageKey) : null;
  const question =
    `Someone has already started as ${name}, and has saved ${nextState.page} of ` +
    `${nextState.pages} pages. Is that you? If not, cancel and choose another name.`;
  let id = await requestSessionId({ listener: name, session_id: storedId });
  if (id === null && confirm(question)) {
    id = await requestSessionId({ listener: name, replace_existing: true });
  }
  if (id === null) {
    showSection("welcome-form");
    throw new Error(`The name ${name} is in use. Choose another name.`);
  }
  listener = name;
  sessionId = id;
  localStorage.setItem(storageKey, id);
  history.replaceState(null, "", `#${encodeURIComponent(name)}`); // A reload then resumes.
  await openPage(nextState);
}

/** Returns the name in the URL's fragment, or "" if it has none or is malformed. */
function parseFragmentName() {
  try {
    return decodeURIComponent(location.hash.slice(1)).trim();
  } catch {
    return "";
  }
}

player.onChange = handleStateChange;
document.onkeydown = handleKeyDown;
getElement("welcome-form").onsubmit = (event) => {
  event.preventDefault();
  const name = getElement("listener-name").value.trim();
  runAction(() => startSession(name, { useStoredSession: false }));
};
referenceButton.onclick = () => selectSlot(REFERENCE_SLOT, referenceButton);
playButton.onclick = () => togglePlayback(player.selectedSlot);
resumeButton.onclick = () => runAction(() => startSession(listener, { useStoredSession: true }));
submitButton.onclick = () => runAction(submitAnswer);
commentInput.oninput = () => {
  pendingAnswer.comment = commentInput.value;
  handleStateChange();
};
for (const control of [loopCheckbox, loopStartInput, loopEndInput]) {
  control.onchange = () => {
    applyLoopControls();
    // After a mouse edit, release the focus so that the arrow keys control the sliders again.
    if (control.matches(":hover")) control.blur();
  };
}
setInterval(() => {
  getElement("playback-position").value = player.position;
}, POSITION_UPDATE_INTERVAL_MS);

const fragmentName = parseFragmentName();
getElement("listener-name").value = fragmentName;
showSection("welcome-form");
if (fragmentName) runAction(() => startSession(fragmentName, { useStoredSession: true }));
