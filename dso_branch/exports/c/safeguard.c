/* The safeguard. Heuristics that the rule weakens stay at SCIP's defaults until there is an incumbent and the first LP
 * is solved, and come back after TIME_SHARE of limits/time. With no incumbent by then, or after too much work, all
 * the rule's parameters go back to their defaults, the formula stops deciding, and SCIP restarts.
 */
#define EVENTS (SCIP_EVENTTYPE_PRESOLVEROUND | SCIP_EVENTTYPE_NODEFOCUSED | SCIP_EVENTTYPE_NODESOLVED \
   | SCIP_EVENTTYPE_FIRSTLPSOLVED | SCIP_EVENTTYPE_LPSOLVED | SCIP_EVENTTYPE_BESTSOLFOUND)

static double value_of(SCIP_PARAM* param, SCIP_Bool usual)
{
   switch( SCIPparamGetType(param) )
   {
   case SCIP_PARAMTYPE_BOOL: return usual ? SCIPparamGetBoolDefault(param) : SCIPparamGetBool(param);
   case SCIP_PARAMTYPE_INT: return usual ? SCIPparamGetIntDefault(param) : SCIPparamGetInt(param);
   case SCIP_PARAMTYPE_CHAR: return usual ? SCIPparamGetCharDefault(param) : SCIPparamGetChar(param);
   case SCIP_PARAMTYPE_REAL: return usual ? SCIPparamGetRealDefault(param) : SCIPparamGetReal(param);
   case SCIP_PARAMTYPE_LONGINT: return (double)(usual ? SCIPparamGetLongintDefault(param) : SCIPparamGetLongint(param));
   default: return 0;
   }
}

static SCIP_RETCODE assign(SCIP* scip, SCIP_PARAM* param, double value)
{
   switch( SCIPparamGetType(param) )
   {
   case SCIP_PARAMTYPE_BOOL: return SCIPchgBoolParam(scip, param, value != 0);
   case SCIP_PARAMTYPE_INT: return SCIPchgIntParam(scip, param, (int)value);
   case SCIP_PARAMTYPE_CHAR: return SCIPchgCharParam(scip, param, (char)value);
   case SCIP_PARAMTYPE_REAL: return SCIPchgRealParam(scip, param, value);
   case SCIP_PARAMTYPE_LONGINT: return SCIPchgLongintParam(scip, param, value < 9e18 ? (SCIP_Longint)value : SCIP_LONGINT_MAX);
   default: return SCIP_OKAY;
   }
}

static double parameter(SCIP* scip, const char* name)
{
   SCIP_PARAM* param = SCIPgetParam(scip, name);

   return param == NULL ? 0 : value_of(param, FALSE);
}

/* Whether the program has applied a preset for a section: whether most of what one sets is set. */
static SCIP_RETCODE has_preset(SCIP* scip, int section, SCIP_Bool* found)
{
   const SCIP_PARAMSETTING levels[] = {SCIP_PARAMSETTING_OFF, SCIP_PARAMSETTING_FAST, SCIP_PARAMSETTING_AGGRESSIVE};
   SCIP* plain;

   SCIP_CALL( SCIPcreate(&plain) );
   SCIP_CALL( SCIPincludeDefaultPlugins(plain) );
   *found = FALSE;
   for( int level = 0; level < 3; ++level )
   {
      int balance = 0;

      SCIP_CALL( SCIPresetParams(plain) );
      SCIP_CALL( (section == 0 ? SCIPsetPresolving : section == 1 ? SCIPsetSeparating : SCIPsetHeuristics)(plain, levels[level], TRUE) );
      for( int i = 0; i < SCIPgetNParams(plain); ++i )
      {
         SCIP_PARAM* param = SCIPgetParams(plain)[i];

         if( !SCIPparamIsDefault(param) && strcmp(SCIPparamGetName(param), MARKER) != 0 )
            balance += parameter(scip, SCIPparamGetName(param)) == value_of(param, FALSE) ? 1 : -1;
      }
      *found = *found || balance > 0;
   }
   return SCIPfree(&plain);
}

static SCIP_RETCODE set_parameters(SCIP* scip, SCIP_BRANCHRULEDATA* data)
{
   SCIP_Bool changed = FALSE, taken[4] = {FALSE, FALSE, FALSE, FALSE};

   for( int i = 0; i < SCIPgetNParams(scip); ++i )
      changed = changed || !SCIPparamIsDefault(SCIPgetParams(scip)[i]);
   for( int section = 0; section < 3 && changed && PARAMETERS[0].name != NULL; ++section )
   {
      SCIP_CALL( has_preset(scip, section, &taken[section]) );
   }
   for( int i = 0; PARAMETERS[i].name != NULL; ++i )
   {
      SCIP_PARAM* param = SCIPgetParam(scip, PARAMETERS[i].name);

      if( param != NULL && !SCIPparamIsFixed(param) && SCIPparamIsDefault(param) && !taken[PARAMETERS[i].section] )
      {
         SCIP_CALL( assign(scip, param, PARAMETERS[i].value) );
         data->changed[i] = param;
      }
   }
   data->marker = parameter(scip, MARKER);
   return SCIP_OKAY;
}

/* A parameter that SCIP or the program has changed since is left alone. */
static SCIP_RETCODE switch_parameters(SCIP* scip, SCIP_BRANCHRULEDATA* data, SCIP_Bool to_default, SCIP_Bool only_heuristics)
{
   for( int i = 0; PARAMETERS[i].name != NULL; ++i )
   {
      if( data->in_force[i] && (PARAMETERS[i].weakens || !only_heuristics) && !SCIPparamIsFixed(data->changed[i]) )
      {
         double own = PARAMETERS[i].value, usual = value_of(data->changed[i], TRUE);

         if( value_of(data->changed[i], FALSE) == (to_default ? own : usual) )
         {
            SCIP_CALL( assign(scip, data->changed[i], to_default ? usual : own) );
         }
      }
   }
   return SCIP_OKAY;
}

static SCIP_DECL_EVENTINIT(eventInitDso)
{
   SCIP_BRANCHRULEDATA* data = (SCIP_BRANCHRULEDATA*)SCIPeventhdlrGetData(eventhdlr);
   SCIP_Bool users_preset = parameter(scip, MARKER) != data->marker;
   double growth = 1;

   data->weakens = FALSE;
   for( int i = 0; PARAMETERS[i].name != NULL; ++i )
   {
      data->in_force[i] = data->changed[i] != NULL && value_of(data->changed[i], FALSE) == PARAMETERS[i].value
         && !PARAMETERS[i].lasts && !(PARAMETERS[i].weakens && users_preset);
      data->weakens = data->weakens || (data->in_force[i] && PARAMETERS[i].weakens);
   }
   if( VARIABLES > 0 )
      growth = MAX(growth, SCIPgetNOrigVars(scip) / VARIABLES);
   if( CONSTRAINTS > 0 )
      growth = MAX(growth, SCIPgetNOrigConss(scip) / CONSTRAINTS);
   data->work_allowed = MAX_WORK > 0 ? MAX_WORK * pow(growth, SIZE_EXPONENT) : INFINITY;
   data->fell_back = 0;
   data->first_lp_solved = FALSE;
   data->incumbent = FALSE;
   data->default_heuristics = TRUE;
   SCIP_CALL( switch_parameters(scip, data, TRUE, TRUE) );
   return SCIPcatchEvent(scip, EVENTS, eventhdlr, NULL, NULL);
}

static SCIP_DECL_EVENTEXIT(eventExitDso)
{
   SCIP_CALL( switch_parameters(scip, (SCIP_BRANCHRULEDATA*)SCIPeventhdlrGetData(eventhdlr), FALSE, FALSE) );
   return SCIPdropEvent(scip, EVENTS, eventhdlr, NULL, -1);
}

/* The other ways to solve bear no restart, and rely on parameters that they set, perhaps to the rule's values. */
static SCIP_Bool is_ordinary(SCIP* scip)
{
   return SCIPgetNActivePricers(scip) == 0 && SCIPgetNActiveBenders(scip) == 0 && !SCIPisReoptEnabled(scip) && !SCIPisExact(scip);
}

/* Under limits/restarts, a restart may end the solve, or use up one that SCIP will need. */
static SCIP_Bool may_restart(SCIP* scip)
{
   double most = parameter(scip, "presolving/maxrestarts");

   return (most < 0 || SCIPgetNRuns(scip) <= most) && parameter(scip, "limits/restarts") < 0 && is_ordinary(scip);
}

static SCIP_DECL_EVENTEXEC(eventExecDso)
{
   SCIP_BRANCHRULEDATA* data = (SCIP_BRANCHRULEDATA*)SCIPeventhdlrGetData(eventhdlr);
   SCIP_Bool solving = SCIPgetStage(scip) == SCIP_STAGE_SOLVING, late, incumbent, wanted;
   double limit, seconds;

   (void)eventdata;
   if( data->fell_back >= NO_SOLUTION || SCIPgetStage(scip) > SCIP_STAGE_SOLVING || parameter(scip, "constraints/countsols/active") )
      return SCIP_OKAY;
   if( SCIPeventGetType(event) & (SCIP_EVENTTYPE_FIRSTLPSOLVED | SCIP_EVENTTYPE_NODESOLVED) )
      data->first_lp_solved = TRUE;
   limit = parameter(scip, "limits/time");
   seconds = SCIPgetSolvingTime(scip);
   late = seconds >= TIME_SHARE * limit;
   /* At that event, SCIP's primal bound is not yet the solution's. */
   incumbent = data->incumbent || (SCIPeventGetType(event) & SCIP_EVENTTYPE_BESTSOLFOUND) || SCIPisPrimalboundSol(scip);
   data->incumbent = incumbent;

   if( (late && !incumbent) || (solving
         && SCIPgetNLPIterations(scip) + SCIPgetNStrongbranchLPIterations(scip) + SCIPgetNTotalNodes(scip) > data->work_allowed) )
   {
      data->fell_back = late && !incumbent ? NO_SOLUTION : TOO_MUCH_WORK;
      SCIP_CALL( switch_parameters(scip, data, TRUE, !is_ordinary(scip)) );
      if( solving && SCIPgetNNodes(scip) > 1 && seconds <= RESTART_SHARE * limit && may_restart(scip) )
         return SCIPrestartSolve(scip);
      return SCIP_OKAY;
   }

   if( late && limit != TUNED_TIME_LIMIT && data->weakens )
      data->fell_back = HEURISTICS_BACK;
   wanted = data->fell_back != 0 || !incumbent || (solving && !data->first_lp_solved);
   if( wanted == data->default_heuristics )
      return SCIP_OKAY;
   data->default_heuristics = wanted;
   return switch_parameters(scip, data, wanted, TRUE);
}

static SCIP_RETCODE include_safeguard(SCIP* scip, SCIP_BRANCHRULEDATA* data)
{
   SCIP_EVENTHDLR* handler;

   SCIP_CALL( SCIPincludeEventhdlrBasic(scip, &handler, "dso_branch", "falls back on SCIP's defaults", eventExecDso,
         (SCIP_EVENTHDLRDATA*)data) );
   SCIP_CALL( SCIPsetEventhdlrInit(scip, handler, eventInitDso) );
   return SCIPsetEventhdlrExit(scip, handler, eventExitDso);
}
