import { watchEvents } from "./live.js";
import { drawCharts } from "./charts.js";
import { handleForms } from "./forms.js";
import { handleSelection } from "./selection.js";
import { handleSignIn } from "./session.js";
import { handleCompletion } from "./completion.js";
import { handleSignatureEditor } from "./signatures.js";
import { handleKeys } from "./keys.js";

drawCharts();
handleForms();
handleSelection();
handleSignIn();
handleCompletion();
handleSignatureEditor();
handleKeys();
watchEvents();
