//// look_ahead
/* Strong branching on the top scorers, best first, which also teaches SCIP's pseudocosts. It overwrites scores.
 * The first infeasible child ends the trials and tightens the variable's bound, in place of a branching.
 */
static SCIP_RETCODE look_ahead(
   const Node* node, float* scores, int trials, int* choice, double* proven, SCIP_RESULT* result)
{
   SCIP* scip = node->scip;
   SCIP_VAR* var = NULL;
   /* With a pricer, in exact solving and under reoptimisation, a child's LP proves nothing. Nor must SCIP learn
    * conflicts from it, so the trials are then idempotent. */
   SCIP_Bool sound = SCIPallColsInLP(scip) && !SCIPisExact(scip) && !SCIPisReoptEnabled(scip);
   SCIP_Bool cut = FALSE, failed, valid[2], infeasible[2] = {FALSE, FALSE};
   double bound = SCIPgetLPObjval(scip), top = -1, value = 0;

   SCIP_CALL( SCIPstartStrongbranch(scip, FALSE) );
   for( int trial = 0; trial < MIN(trials, node->count); ++trial )
   {
      int k = best_candidate(scores, node->count);
      double children[2], gains[2], score;

      if( trial > 0 && isnan(scores[k]) )
         break;
      scores[k] = NAN;
      var = SCIPcolGetVar(node->cols[k]);
      value = SCIPcolGetPrimsol(node->cols[k]);
      if( SCIPisFeasIntegral(scip, value) )
         continue;
      SCIP_CALL( SCIPgetVarStrongbranchFrac(scip, var, $iterations, !sound, &children[0], &children[1], &valid[0],
            &valid[1], &infeasible[0], &infeasible[1], NULL, NULL, &failed) );
      cut = !failed && sound && (infeasible[0] || infeasible[1]);
      if( failed || cut )
         break;
      for( int side = 0; side < 2; ++side )
      {
         gains[side] = larger(children[side] - bound, 0.0);
         if( !SCIPisInfinity(scip, children[side]) )
         {
            SCIP_CALL( SCIPupdateVarPseudocost(scip, var, floor(value) + side - value, gains[side], 1.0) );
         }
      }
      score = SCIPgetBranchScore(scip, var, gains[0], gains[1]);
      if( score > top )
      {
         *choice = k;
         top = score;
         for( int side = 0; side < 2; ++side )
            proven[side] = sound && valid[side] ? children[side] : -INFINITY;
      }
   }
   SCIP_CALL( SCIPendStrongbranch(scip) );

   if( cut )
   {
      SCIP_Bool empty = infeasible[0] && infeasible[1];
      if( !empty && infeasible[0] )
      {
         SCIP_CALL( SCIPtightenVarLb(scip, var, ceil(value), TRUE, &empty, NULL) );
      }
      else if( !empty )
      {
         SCIP_CALL( SCIPtightenVarUb(scip, var, floor(value), TRUE, &empty, NULL) );
      }
      *result = empty ? SCIP_CUTOFF : SCIP_REDUCEDDOM;
   }
   return SCIP_OKAY;
}
