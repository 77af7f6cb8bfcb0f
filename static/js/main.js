import "./controls.js";
import "./charts.js";
import "./keyboard.js";
import "./live.js";
import "./outline.js";
import "./saved_views.js";
import "./strips.js";
import "./upload.js";
